"""Reading the facts that policy judges a call by, and refusing a request that could be read another way.

Servers are lenient in ways that a spec does not show. Many ignore the case of a name, read `amount[]` as `amount`,
take `amount.value` for a nested field, or merge the query with the body. The last value then often wins.
"""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import jmespath

from router.catalog import Entry
from router.config.manifest import Fact
from router.exact import exactjson, paths
from router.gateway.mapping import convert
from router.model.errors import Denied, InvalidArguments
from router.openapi.values import Style

Path = tuple[str, ...]
"""The keys that lead to a value. Lists on the way add nothing to it."""

_ANY_KEY = "*"
_CHAINS = ("subexpression", "index_expression", "pipe", "projection", "flatten")
_SEPARATORS = re.compile(r"[.\[\]\x00]")
_IGNORED = re.compile(r"[\W_]")
_LONGEST_NAME = 500


class _Field(NamedTuple):
    """A named value as the provider receives it."""

    name: str
    value: Any
    path: Path
    """Where it stands among the arguments."""
    declared_elsewhere: bool = False
    """The spec declares it in another part of the request than the fact's, so it may well mean something else."""


def read_facts(entry: Entry, arguments: Mapping[str, Any], bound: Mapping[str, Any]) -> dict[str, Any]:
    """Return the operation's declared facts.

    Raises Denied if one cannot be read, and InvalidArguments if the provider could read another value for one.
    """
    if not entry.config.facts:
        return {}
    sent = _as_sent(entry, arguments, bound)
    facts = {}
    for name, fact in entry.config.facts.items():
        facts[name] = _read(name, fact, sent)
        _refuse_second_values(entry, name, fact, sent)
    return facts


def _as_sent(entry: Entry, arguments: Mapping[str, Any], bound: Mapping[str, Any]) -> dict[str, Any]:
    """Put arguments and bound values under their plain names, so that no other spelling can slip past a fact."""
    sent: dict[str, Any] = {}
    for name, value in exactjson.plain({**arguments, **bound}).items():
        if name.startswith("body.") and name in bound:
            sent = paths.with_value(sent, name.split("."), value)
        elif value is not None:
            sent[name if name == "body" else entry.spec.argument_for(name) or name] = value
    return sent


def _read(name: str, fact: Fact, sent: Mapping[str, Any]) -> Any:
    def read(expression: str, datatype: Any) -> Any:
        try:
            written = paths.search(expression, sent)
            value = convert(written, datatype)
        except ValueError:
            value = None
        if value is None:
            raise Denied(
                f"The fact `{name}` cannot be read from the arguments, so the call cannot be judged.",
                hint=f"Give a {datatype} at `{expression}`.",
            )
        # A parser that stops at the first letter reads "1000000e-4" as a million.
        if datatype in ("decimal", "integer") and isinstance(written, str) and "e" in written.lower():
            raise InvalidArguments(
                f"The fact `{name}` is written with an exponent, which a provider could read as another number.",
                hint=f"Write the digits in full at `{expression}`.",
            )
        return value

    if fact.money and fact.currency:
        return {"amount": read(fact.money, "decimal"), "currency": read(fact.currency, "string").strip().upper()}
    return next(read(path, kind) for kind in ("string", "integer", "boolean") if (path := getattr(fact, kind)))


def _refuse_second_values(entry: Entry, name: str, fact: Fact, sent: Mapping[str, Any]) -> None:
    expressions = (fact.money, fact.currency, fact.string, fact.integer, fact.boolean)
    read = frozenset(path for expression in expressions if expression for path in _paths_read(expression))
    for path in sorted(read):
        fields = list(_top_level_fields(entry, sent, in_body=path[0] == "body"))
        if not fact.money:
            fields = [field for field in fields if not field.declared_elsewhere]
        if rival := next(_rivals(fields, _top_level_path(path, fields), path, read), None):
            raise InvalidArguments(
                f"`{'.'.join(rival)[:100]}` could be read in place of `{'.'.join(path)}`, "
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


def _rivals(fields: Sequence[_Field], wanted: Path, whole: Path, read: frozenset[Path]) -> Iterator[Path]:
    """Yield the paths of the fields, at this level or below, that a provider could take for the wanted one."""
    if not wanted:
        return
    own = [field for field in fields if _leads_to(field.path, whole)]
    rivals = [field for field in fields if not _leads_to(field.path, whole) and _overlaps(field.name, wanted)]
    values = {_written(field.value) for field in own} if rivals else set()
    for field in rivals:
        is_alternative = not own and any(_leads_to(field.path, path) for path in read)
        is_copy = len(wanted) == 1 and values == {_written(field.value)}
        if not (is_alternative or is_copy):
            yield field.path
    for field in own:
        for item in _flattened(field.value):
            yield from _rivals(list(_members(item, field.path)), wanted[1:], whole, read)


def _written(value: Any) -> str:
    """Return a value as a URL would carry it, where the number 5 and the text "5" are the same."""
    return value if isinstance(value, str) else exactjson.text(value)


def _members(value: Any, path: Path) -> Iterator[_Field]:
    if isinstance(value, list):
        for item in _flattened(value):
            # The items of a body that is a list have the same names, and are no rivals of each other.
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
