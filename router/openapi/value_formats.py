"""Notes on the arguments that break their `format`. They are sent all the same, since specs often misstate formats."""

from collections.abc import Iterator, Mapping
from functools import cache
from itertools import islice
from typing import Any

from router.openapi.lenient import shorten
from router.openapi.operation import OperationSpec
from router.openapi.shapes import Shape, Shapes

_EXAMPLES = {
    "date": "2031-03-04",
    "date-time": "2031-03-04T12:00:00Z",
    "time": "12:00:00Z",
    "duration": "P1DT2H",
    "uuid": "123e4567-e89b-42d3-a456-426614174000",
    "email": "name@example.com",
    "hostname": "example.com",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "uri": "https://example.com/a",
}
_BITS = {"int32": 32, "int64": 64}
_MAX_NOTES = 3
_MAX_VALUES = 500
_LONGEST_TEXT = 2000


def format_notes(operation: OperationSpec, arguments: Mapping[str, Any]) -> list[str]:
    """Name the first few values that break their format. Notes are recorded in the clear, so none quotes a value."""
    schemas = {parameter.argument: parameter.written_schema for parameter in operation.parameters}
    schemas["body"] = operation.body and operation.body.written_schema
    named = ((operation.argument_for(name) or name, value) for name, value in arguments.items())
    leaves = (
        leaf for name, value in named for leaf in _leaves(name, value, [schemas.get(name)], operation.context.shapes)
    )
    notes = (_note(where, value, forms) for where, value, forms in islice(leaves, _MAX_VALUES))
    return list(dict.fromkeys(filter(None, notes)))[:_MAX_NOTES]


def _leaves(where: str, value: Any, schemas: list[Any], shapes: Shapes) -> Iterator[tuple[str, Any, list[Shape]]]:
    """Yield each value that the spec describes, with every form that it may take."""
    forms = [form for schema in schemas if schema for form in shapes.variants(schema)]
    forms = list(dict.fromkeys(forms)) if len(forms) > 1 else forms
    if not forms:
        return
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _leaves(f"{where}.{name}", item, [form.properties.get(name) for form in forms], shapes)
    elif isinstance(value, list):
        for item in value[:_MAX_VALUES]:
            yield from _leaves(f"{where}[]", item, [form.keywords.get("items") for form in forms], shapes)
    else:
        yield where, value, forms


def _note(where: str, value: Any, forms: list[Shape]) -> str | None:
    kinds = {str: {"string"}, int: {"integer", "number"}}.get(type(value), set())
    names = [str(form.keywords.get("format")) for form in forms if kinds.intersection(form.types)]
    if not names or not all(_breaks(value, name) for name in names):
        return None
    example = f", such as {_EXAMPLES[names[0]]}" if names[0] in _EXAMPLES else ""
    return f"format: {shorten(where, 120)} was sent as given, but is not a valid {names[0]}{example}."


def _breaks(value: str | int, name: str) -> bool:
    if isinstance(value, int):
        return name in _BITS and not -(2 ** (_BITS[name] - 1)) <= value < 2 ** (_BITS[name] - 1)
    return name in _EXAMPLES and len(value) <= _LONGEST_TEXT and not _validator(name).is_valid(value)


@cache
def _validator(name: str) -> Any:
    import jsonschema_rs

    return jsonschema_rs.Draft202012Validator({"format": name}, validate_formats=True)
