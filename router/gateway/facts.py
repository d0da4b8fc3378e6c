"""Reading the facts that policy judges a call by, and refusing a request that could be read another way.

Servers are lenient in ways that a spec does not show. Many ignore the case of a name, read `amount[]` as `amount`,
take `amount.value` for a nested field, or merge the query with the body. The last value then often wins.
"""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Context
from functools import lru_cache, reduce
from typing import Any, Literal, NamedTuple

import jmespath

from router.catalog import Entry
from router.config.manifest import NO_CURRENCY, Fact
from router.exact import exactjson, paths
from router.gateway.documents import document_fact, is_in_another_form
from router.gateway.mapping import convert
from router.model.errors import Denied, InvalidArguments
from router.openapi import negotiation
from router.openapi.values import Style

Path = tuple[str, ...]
"""The keys that lead to a value. Lists on the way add nothing to it."""

_ANY_KEY = "*"
_CHAINS = ("subexpression", "index_expression", "pipe", "projection", "flatten")
_SEPARATORS = re.compile(r"[.\[\]\x00]")
_IGNORED = re.compile(r"[\W_]")
_LONGEST_NAME = 500
_EXACT = Context(prec=2 * exactjson.MAX_DIGITS, traps=[])


class _Field(NamedTuple):
    """A named value as the provider receives it."""

    name: str
    value: Any
    path: Path
    """Where it stands among the arguments."""
    declared_elsewhere: bool = False
    """The spec declares it in another part of the request than the fact's, so it may well mean something else."""


def read_facts(entry: Entry, arguments: Mapping[str, Any], bound: Mapping[str, Any]) -> dict[str, Any]:
    """Return the operation's declared facts, without the optional ones that the call does not give.

    Raises Denied if one cannot be read, and InvalidArguments if the provider could read another value for one.
    """
    if not entry.config.facts:
        return {}
    sent = as_sent(entry, arguments, bound)
    facts = {}
    for name, fact in entry.config.facts.items():
        fields = {path[1] for one in fact.expressions for path in _paths_read(one) if path[0] == "body" and path[1:]}
        if fields and is_in_another_form(entry.spec, arguments, fields):
            value = document_fact(entry.spec, arguments, name, fact)
        else:
            value = _read(name, fact, sent)
        if value is not None:
            facts[name] = value
        _refuse_conflicting_values(entry, name, fact, sent)
    return facts


def as_sent(entry: Entry, arguments: Mapping[str, Any], bound: Mapping[str, Any]) -> dict[str, Any]:
    """Put arguments and bound values under their plain names, so that no other spelling can slip past a fact."""
    sent: dict[str, Any] = {}
    for name, value in exactjson.plain({**arguments, **bound}).items():
        if name.startswith("body.") and name in bound:
            sent = paths.with_value(sent, name.split("."), value)
        elif value is not None:
            sent[name if name == "body" else entry.spec.argument_for(name) or name] = value
    return sent


def _read(name: str, fact: Fact, sent: Mapping[str, Any]) -> Any:
    """Return a fact's value, or None if it is optional and the call does not give it."""
    if fact.money and fact.currency:
        return _money(name, fact, fact.money, fact.currency, sent)
    datatype = next(kind for kind in ("string", "integer", "boolean") if getattr(fact, kind))
    expression = getattr(fact, datatype)
    values = _values(name, expression, datatype, sent, optional=fact.optional)
    if datatype == "string" and values and _form_of(expression) == "parts":
        return "/".join(values)
    return _only(name, expression, values)


def _money(name: str, fact: Fact, money: str, currency: str, sent: Mapping[str, Any]) -> dict[str, Any] | None:
    is_batch = fact.batch is not None and paths.search(fact.batch, sent) is not None

    def read(expression: str, datatype: str) -> list[Any]:
        own = _values(name, expression, datatype, sent, optional=fact.optional or is_batch)
        return own + _values(name, fact.in_batch(expression), datatype, sent, optional=False) if is_batch else own

    amounts = read(money, "decimal")
    if not amounts:
        if any(_ends_early(sent.get(path[0]), path[1:]) for path in _paths_read(money)):
            raise _unreadable(name, f"Give a decimal at `{money}`.")
        return None
    if min(amounts) < 0 < max(amounts):
        raise _unreadable(name, f"The amounts at `{money}` would offset each other. Send each sign in its own call.")
    codes = read(currency, "string")
    code = _only(name, currency, [code.strip().upper() for code in codes])
    total = reduce(_EXACT.add, amounts)
    if fact.minor_units:
        if any(amount != amount.to_integral_value() for amount in amounts):
            raise _unreadable(name, f"Give a whole number of minor units at `{money}`.")
        if code is None:
            return None
        total = total.scaleb(-_decimal_places(name, currency, code), _EXACT)
    return {"amount": total, "currency": NO_CURRENCY if code is None else code}


def _decimal_places(name: str, expression: str, code: str) -> int:
    # The library parses the standard's whole table when it is imported.
    from iso4217 import Currency

    with suppress(ValueError):
        if (places := Currency(code).exponent) is not None:
            return places
    raise _unreadable(name, f"Give the ISO 4217 code of a currency that has minor units at `{expression}`.")


def _values(name: str, expression: str, datatype: Any, sent: Mapping[str, Any], *, optional: bool) -> list[Any]:
    """Return what an expression reads: one value, one for each item or part, or none if none need be given."""
    form = _form_of(expression)
    try:
        found = paths.search(expression, sent)
        given = [value for value in ([found] if form == "one" else found or []) if value is not None]
        if optional and datatype == "string":
            given = [value for value in given if value != ""]
        values = [convert(value, datatype) for value in given]
        # A projection passes over the items that lack the field, which the provider may fill in by itself.
        items = paths.search(expression[: expression.rindex("[]") + 2], sent) if form == "items" and given else given
        is_readable = None not in values and len(items) == len(given) and (optional or values)
    except ValueError:
        is_readable = False
    if not is_readable:
        raise _unreadable(name, f"Give a {datatype} at `{expression}`.")
    # A parser that stops at the first letter reads "1000000e-4" as a million.
    if datatype in ("decimal", "integer") and any(isinstance(value, str) and "e" in value.lower() for value in given):
        raise InvalidArguments(
            f"The fact `{name}` is written with an exponent, which a provider could read as another number.",
            hint=f"Write the digits in full at `{expression}`.",
        )
    return values


@lru_cache(maxsize=1024)
def _form_of(expression: str) -> Literal["one", "items", "parts"]:
    """Tell `a[].b`, which reads each item, and `a.[b, c]`, which reads parts, from what must give one value."""
    node: Any = jmespath.compile(expression).parsed
    if node["type"] == "projection" and node["children"][0]["type"] == "flatten":
        return "items"
    last = node["children"][-1] if node["type"] == "subexpression" else node
    return "parts" if last["type"] == "multi_select_list" else "one"


def _only(name: str, expression: str, values: Sequence[Any]) -> Any:
    if len(set(values)) > 1:
        raise _unreadable(name, f"The values at `{expression}` differ. Send each in its own call.")
    return values[0] if values else None


def _ends_early(value: Any, path: Path) -> bool:
    """Say whether a number or a text stands where the path expects an object, as in `amount` for `amount.value`."""
    members = [item[path[0]] for item in _flattened(value) if path and isinstance(item, dict) and path[0] in item]
    if len(path) > 1 and any(not isinstance(item, dict | None) for item in _flattened(members)):
        return True
    return any(_ends_early(member, path[1:]) for member in members)


def _unreadable(name: str, hint: str) -> Denied:
    return Denied(f"The fact `{name}` cannot be read from the arguments, so policy cannot check the call.", hint=hint)


def _refuse_conflicting_values(entry: Entry, name: str, fact: Fact, sent: Mapping[str, Any]) -> None:
    read = frozenset(path for expression in fact.expressions for path in _paths_read(expression))
    for path in sorted(read):
        fields = list(_top_level_fields(entry, sent, in_body=path[0] == "body"))
        if not fact.money:
            fields = [field for field in fields if not field.declared_elsewhere]
        if conflict := next(_conflicting_paths(fields, _top_level_path(path, fields), path, read), None):
            raise InvalidArguments(
                f"`{'.'.join(conflict)[:100]}` could be read in place of `{'.'.join(path)}`, "
                f"which gives the fact `{name}`.",
                hint="Give that value once, under the name that the operation declares.",
            )


def _top_level_fields(entry: Entry, sent: Mapping[str, Any], *, in_body: bool) -> Iterator[_Field]:
    """List the names of the path, the query and the body, which many servers merge into one set."""
    for parameter in entry.spec.parameters:
        if parameter.argument in sent:
            value, path = sent[parameter.argument], (parameter.argument,)
            is_spread = parameter.location == "querystring" or (
                parameter.location == "query" and not parameter.media_type and _spreads(parameter.style)
            )
            if is_spread and isinstance(value, dict):
                yield from _members(value, path)
            elif parameter.location in ("path", "query"):
                yield _Field(parameter.name, value, path, declared_elsewhere=in_body)
            else:
                yield _Field(f"{parameter.location} {parameter.name}", value, path)
    body = entry.spec.body
    if body is None or "body" not in sent:
        return
    declared = entry.spec.context.shapes.members(body.written_schema)
    encodings = {**(body.multipart.encodings if body.multipart else {}), **body.encodings}
    if named := negotiation.given(entry.spec, sent, negotiation.CONTENT_TYPE):
        encodings = dict((negotiation.body_as(entry.spec, named, sent["body"]) or body).encodings)
    for field in _members(sent["body"], ("body",)):
        encoding = encodings.get(field.name)
        if encoding and encoding.style and _spreads(encoding.style) and isinstance(field.value, dict):
            yield from _members(field.value, field.path)
        else:
            yield field._replace(declared_elsewhere=not in_body and field.name in declared)


def _spreads(style: Style) -> bool:
    """Say whether an object in this style is sent as its members, without its own name."""
    return style.explode and style.name != "deepObject"


def _top_level_path(path: Path, fields: Sequence[_Field]) -> Path:
    """Return the part of a path that the provider sees."""
    for field in fields:
        if path[: len(field.path)] == field.path:
            return (field.name, *path[len(field.path) :])
    return path[1:] if path[0] == "body" else path


def _conflicting_paths(fields: Sequence[_Field], wanted: Path, whole: Path, read: frozenset[Path]) -> Iterator[Path]:
    """Yield the paths of the fields, at this level or below, that a provider could take for the wanted one."""
    if not wanted:
        return
    own = [field for field in fields if _leads_to(field.path, whole)]
    conflicts = [field for field in fields if not _leads_to(field.path, whole) and _overlaps(field.name, wanted)]
    values = {_written(field.value) for field in own} if conflicts else set()
    for field in conflicts:
        is_alternative = not own and any(_leads_to(field.path, path) for path in read)
        is_copy = len(wanted) == 1 and values == {_written(field.value)}
        if not (is_alternative or is_copy):
            yield field.path
    for field in own:
        for item in _flattened(field.value):
            yield from _conflicting_paths(list(_members(item, field.path)), wanted[1:], whole, read)


def _written(value: Any) -> str:
    """Return a value as a URL would carry it, where the number 5 and the text "5" are the same."""
    return value if isinstance(value, str) else exactjson.text(value)


def _members(value: Any, path: Path) -> Iterator[_Field]:
    if isinstance(value, list):
        for item in _flattened(value):
            # The items of a body that is a list have the same names, and do not conflict with each other.
            yield from _members(item, path)
    elif isinstance(value, dict):
        for name, member in value.items():
            yield _Field(name, member, (*path, name))


def _flattened(value: Any) -> list[Any]:
    return [leaf for item in value for leaf in _flattened(item)] if isinstance(value, list) else [value]


def _leads_to(start: Path, path: Path) -> bool:
    return len(start) <= len(path) and all(step in (key, _ANY_KEY) for key, step in zip(start, path, strict=False))


def _overlaps(name: str, wanted: Path) -> bool:
    """Say whether a lenient server could read this name as the wanted field, or as a part or a parent of it."""
    if _ANY_KEY in wanted:
        wanted = wanted[: wanted.index(_ANY_KEY)]
    if not wanted:
        return False
    target = [segment for step in wanted for segment in _segments(step)]
    # An XML parser may drop the prefix of a name.
    for spelling in {name, name.rpartition(":")[2]}:
        segments = _segments(spelling)
        if not any(segment.isdigit() for segment in target):
            segments = [segment for segment in segments if not segment.isdigit()]
        if segments and all(ours == theirs for ours, theirs in zip(segments, target, strict=False)):
            return True
    # PHP turns a dot or a space in a name into an underscore.
    return _folded(name) == _folded(wanted[0]) != ""


def _segments(name: str) -> list[str]:
    return [segment for part in _SEPARATORS.split(name.strip()[:_LONGEST_NAME]) if (segment := _folded(part))]


def _folded(name: str) -> str:
    # Upper case first, since some servers compare that way and so read a dotless i as `i`.
    return _IGNORED.sub("", unicodedata.normalize("NFKD", name.strip()[:_LONGEST_NAME]).upper().casefold())


@lru_cache(maxsize=1024)
def _paths_read(expression: str) -> frozenset[Path]:
    """Return the paths that an expression reads, without those that only lead to a longer one."""
    visited: set[Path] = set()

    def follow(node: Any, starts: set[Path]) -> set[Path]:
        kind, children = node["type"], [child for child in node["children"] if isinstance(child, dict)]
        if kind == "field":
            ends = {(*start, node["value"]) for start in starts}
            visited.update(ends)
            return ends
        if kind in _CHAINS:
            for child in children:
                starts = follow(child, starts)
            return starts
        if kind == "value_projection":
            return follow(children[1], {(*end, _ANY_KEY) for end in follow(children[0], starts)})
        if kind == "filter_projection":
            items = follow(children[0], starts)
            follow(children[2], items)
            return follow(children[1], items)
        if not children:
            return starts
        ends = {end for child in children if child["type"] != "expref" for end in follow(child, starts)}
        for child in children:
            if child["type"] == "expref":
                follow(child["children"][0], ends)
        return ends

    follow(jmespath.compile(expression).parsed, {()})
    return frozenset(path for path in visited if not any(other[: len(path)] == path != other for other in visited))
