"""Parses runtime expressions, and fills templates with their values. An expression is only ever a path into data."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from router.arazzo import jsonpath
from router.arazzo.definition import Context
from router.model.errors import InvalidArguments, did_you_mean
from router.openapi.refs import MISSING, follow_pointer, step, tokens_of
from router.openapi.serialize import to_text

CALL_ROOTS = ("statusCode", "method", "url", "request", "response", "outputs")
"""The roots that describe a step's own call, and so have no value before it."""
_ROOTS = (*CALL_ROOTS, "inputs", "steps", "workflows")
_UNSUPPORTED_ROOTS = ("message", "sourceDescriptions", "components", "self")
_ANY_ROOT = "|".join((*_ROOTS, *_UNSUPPORTED_ROOTS))
_PLACES = {"request": ("header", "query", "path", "body"), "response": ("header", "body")}

EMBEDDED = re.compile(r"\{\s*(\$[A-Za-z][^{}]*?)\s*\}")
_EXPRESSION_START = re.compile(rf"\$(?:(?:{_ANY_ROOT})\b|[A-Za-z]+\.[A-Za-z]\S*$)")
_GRAMMAR = re.compile(r"\$([A-Za-z]+)((?:\.[^\s.#\[\]{}]+|\[[0-9]+\])*)(?:#(/.*)?)?")
_WITHOUT_BRACES = re.compile(r"\$(?:inputs|steps|workflows|response)\.[\w.-]+")


@dataclass(frozen=True, slots=True)
class Expression:
    text: str
    root: str
    names: tuple[str, ...]
    """What follows the root, split at dots and indexes."""
    pointer: tuple[str, ...]


@lru_cache(maxsize=4096)
def parse(text: str) -> Expression:
    """Parse one expression. Raises ValueError, with the cause as a clause."""
    found = _GRAMMAR.fullmatch(text.strip())
    if not found:
        raise ValueError("it is not a runtime expression; inside a longer text, write one in braces")
    root, names = found[1], tuple(re.findall(r"[^.\[\]]+", found[2]))
    if root in _UNSUPPORTED_ROOTS:
        raise ValueError(f"the router does not evaluate ${root} here")
    if root not in _ROOTS:
        raise ValueError(f"there is no ${root}.{did_you_mean(root, _ROOTS)}".removesuffix("."))
    if root in _PLACES and not (names and names[0] in _PLACES[root] and (names[0] == "body" or names[1:])):
        forms = (place if place == "body" else f"{place}.NAME" for place in _PLACES[root])
        raise ValueError(f"${root} must be followed by {' or '.join(forms)}")
    if root == "steps" and names[1:2] != ("outputs",):
        if not names[1:]:
            raise ValueError("write $steps.STEP.outputs.NAME")
        # Published documents leave this word out.
        names = (names[0], "outputs", *names[1:])
    if root == "workflows" and names[1:2] not in (("inputs",), ("outputs",)):
        raise ValueError("write $workflows.WORKFLOW.outputs.NAME")
    if root in ("statusCode", "method", "url") and (names or found[3]):
        raise ValueError(f"${root} has no parts")
    return Expression(text.strip(), root, names, tuple(tokens_of(found[3] or "")))


def is_expression(text: str) -> bool:
    return text.startswith("$") and _EXPRESSION_START.match(text) is not None


def is_selector(value: Any) -> bool:
    if not (isinstance(value, dict) and value.keys() >= {"context", "selector", "type"}):
        return False
    return isinstance(value["context"], str) and is_expression(value["context"])


def language_of(written: Any) -> str:
    """Return the name in a `type`, which is either that name or an object with a version."""
    return str(written.get("type") if isinstance(written, dict) else written).lower()


def expressions_in(text: str) -> Iterator[Expression]:
    """Yield the expression that a text is, or those that it embeds. Raises ValueError."""
    if is_expression(text):
        yield parse(text)
        return
    if bare := _WITHOUT_BRACES.search(EMBEDDED.sub("", text)):
        raise ValueError(f"inside a longer text an expression needs braces, as in {{{bare[0]}}}")
    yield from map(parse, EMBEDDED.findall(text))


def split_name(names: Sequence[str], known: Collection[str]) -> tuple[str | None, Sequence[str]]:
    """Return the longest known name that these begin with, since a name may hold dots, and what follows it."""
    for length in range(len(names), 0, -1):
        if (name := ".".join(names[:length])) in known:
            return name, names[length:]
    return None, names


def value_of(expression: Expression, context: Context) -> Any:
    """Return an expression's value, or MISSING."""
    value, names = _start(expression, context)
    for name in names:
        value = len(value) if name == "length" and isinstance(value, list | str) else step(value, name)
    return follow_pointer(value, expression.pointer)


def _start(expression: Expression, context: Context) -> tuple[Any, Sequence[str]]:
    match expression.root, expression.names:
        case "inputs", names:
            return _member(context.inputs, names)
        case "outputs", names:
            return _member(context.body, names)
        case "steps", (name, _, *rest):
            return _member(context.steps.get(name), rest)
        case "workflows", (name, part, *rest):
            return _member(context.workflows.get(name, {}).get(part), rest)
        case "response", ("body", *rest):
            return context.body, rest
        case "response", (_, *rest):
            return _header(context.headers, ".".join(rest)), ()
        case "request", ("body", *rest):
            return context.arguments.get("body", MISSING), rest
        case "request", (place, *rest):
            given = {name.removeprefix(f"{place}."): value for name, value in context.arguments.items()}
            return (_header(given, ".".join(rest)), ()) if place == "header" else _member(given, rest)
    value = {"statusCode": context.status, "method": context.method, "url": context.url}[expression.root]
    return MISSING if value is None else value, ()


def _member(holder: Any, names: Sequence[str]) -> tuple[Any, Sequence[str]]:
    if not isinstance(holder, Mapping):
        return MISSING, ()
    if not names:
        return dict(holder), ()
    name, rest = split_name(names, holder)
    # An input or an output that is null has no value.
    return (MISSING, ()) if name is None or holder[name] is None else (holder[name], rest)


def _header(headers: Mapping[str, Any], name: str) -> Any:
    return next((value for key, value in headers.items() if key.lower() == name.lower()), MISSING)


def evaluate(template: Any, context: Context) -> Any:
    """Fill in a template. A member or item that has no value is left out, and a whole that has none is None."""
    value = filled(template, context)
    return None if value is MISSING else value


def filled(template: Any, context: Context) -> Any:
    """Fill in a template, or return MISSING. A value that is put in is never read as a template itself."""
    if isinstance(template, str):
        return value_of(parse(template), context) if is_expression(template) else interpolated(template, context)
    if isinstance(template, list):
        return [value for item in template if (value := filled(item, context)) is not MISSING]
    if is_selector(template):
        return _selected(template, context)
    if isinstance(template, dict):
        return {key: value for key, item in template.items() if (value := filled(item, context)) is not MISSING}
    return template


def interpolated(text: str, context: Context, write: Callable[[Any, str], str] | None = None) -> Any:
    """Put values into a text, or return MISSING if one is absent. `write` gets each with the template before it."""
    parts = EMBEDDED.split(text)
    done = parts[:]
    for at in range(1, len(parts), 2):
        value = value_of(parse(parts[at]), context)
        if value is MISSING or value is None:
            return MISSING
        done[at] = write(value, "".join(parts[:at:2])) if write else to_text(value)
    return "".join(done)


def query_of(text: str, context: Context) -> Any:
    """Put values into a JSONPath query, each as a literal or a part of one. Returns MISSING if one is absent."""
    return interpolated(text, context, _as_literal)


def _as_literal(value: Any, before: str) -> str:
    quote = re.sub(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^"']|(["']).*""", r"\1", before, flags=re.DOTALL)
    if not quote and not isinstance(value, str | dict | list):
        return to_text(value)
    mark = quote or '"'
    text = re.sub(rf"[\\{mark}]", r"\\\g<0>", to_text(value))
    text = re.sub(r"[\x00-\x1f]", lambda control: f"\\u{ord(control[0]):04x}", text)
    return text if quote else f'"{text}"'


def _selected(selector: dict[str, Any], context: Context) -> Any:
    """Apply a selector. A query that can match several nodes always gives a list, so that its type is fixed."""
    data = value_of(parse(selector["context"]), context)
    if language_of(selector["type"]) == "jsonpointer":
        return follow_pointer(data, tokens_of(selector["selector"]))
    if data is MISSING or (query := query_of(selector["selector"], context)) is MISSING:
        return MISSING
    try:
        found = [follow_pointer(data, location) for location in jsonpath.locations(query, data)]
    except ValueError as error:
        raise InvalidArguments(f"The selector `{selector['selector']}` failed: {error}.") from None
    return next(iter(found), MISSING) if jsonpath.compiled(query).singular_query() else found
