"""Coerces arguments to their declared types, such as `"25"` to `25`, where only one conversion is possible.

This comes before validation and policy, so what is checked, judged, approved and recorded is what is sent.
An ambiguous value is left as it is, for validation to refuse.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

from router.exact import exactjson
from router.exact.typed import File
from router.model.errors import InvalidArguments
from router.openapi import media
from router.openapi.arguments import HiddenArguments, check_arguments, problems_of
from router.openapi.bodies import body_for
from router.openapi.json_schema import typed_choice
from router.openapi.negotiation import CONTENT_TYPE, body_as, given
from router.openapi.operation import OperationSpec
from router.openapi.shapes import Shapes
from router.openapi.validation import invalid_argument
from router.openapi.values import Parameter, RequestBody

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]{1,100})?")
_SEPARATOR = re.compile(r"[,|;\s\[]")
_MARKUP = re.compile(r"\ufeff?\s*<[?!\w]")
_JSON_TEXT = re.compile(r"\s*[{\[]")
_JSON_PATCH = "application/json-patch+json"
_MAX_DEPTH = 8


def coerce_arguments(
    operation: OperationSpec, arguments: Mapping[str, Any], bound: Mapping[str, Any], *, as_json: bool = False
) -> Mapping[str, Any]:
    """Return the arguments in their declared types, with required defaults and any unusual `Content-Type` added.

    `as_json` says that the parameters travel as JSON, so null is a value and what is inside one stays as it is.
    """
    if not isinstance(arguments, Mapping):
        return arguments
    coerced = dict(arguments)
    names = {operation.argument_for(name): name for name in arguments if isinstance(name, str)}
    for parameter in operation.parameters:
        name = names.get(parameter.argument, parameter.argument)
        if (value := coerced.get(name)) is not None:
            read = _from_json_value if as_json else _from_json_text if parameter.media_type else _from_text
            coerced[name] = read(value, parameter.written_schema, operation.context.shapes)
        elif parameter.required and parameter.argument not in bound and not (as_json and name in coerced):
            default = default_of(operation, parameter)
            if default is not None and parameter.argument not in HiddenArguments.of(operation, bound).arguments:
                coerced[name] = default
    if operation.body and coerced.get("body") is not None:
        coerced |= _body_arguments(operation, operation.body, coerced, bound)
    return coerced


def default_of(operation: OperationSpec, parameter: Parameter) -> Any:
    """Return a parameter's default, or None if it has none that its own schema allows."""
    shape = operation.context.shapes.of(parameter.written_schema)
    default = typed_choice(shape.keywords.get("default"), shape.types)
    if default in (None, "") or problems_of(operation, parameter.argument, parameter.written_schema, default):
        return None
    return exactjson.plain(default)


def _types(schema: Any, shapes: Shapes) -> set[str]:
    """Return the types that a schema allows, or none if it allows any."""
    found: set[str] = set()
    for shape in shapes.variants(schema):
        own = shape.types or (["object"] if shape.properties else ["array"] if "items" in shape.keywords else [])
        if not own and not shape.alternatives and not found:
            return set()
        found.update(own)
    return found - {"null"}


def _from_json_text(value: Any, schema: Any, shapes: Shapes) -> Any:
    if isinstance(value, str) and _JSON_TEXT.match(value):
        types = _types(schema, shapes)
        if "string" not in types and types & {"object", "array"}:
            with suppress(ValueError):
                return exactjson.loads_shallow(value.encode())
    return value


def _from_text(value: Any, schema: Any, shapes: Shapes, depth: int = 0) -> Any:
    """Convert a value that travels as text, where `25` and `"25"` are the same bytes."""
    if depth > _MAX_DEPTH or (isinstance(value, str) and shapes.of(schema).types == ["string"]):
        return value
    value, types = _from_json_text(value, schema, shapes), _types(schema, shapes)
    if isinstance(value, dict):
        members = shapes.members(schema)
        return {name: _from_text(item, members.get(name), shapes, depth + 1) for name, item in value.items()}
    is_one_item = type(value) is int or (isinstance(value, str) and value and not _SEPARATOR.search(value))
    if types == {"array"} and (isinstance(value, list) or (is_one_item and depth == 0)):
        items = shapes.of(schema).keywords.get("items")
        return [_from_text(item, items, shapes, depth + 1) for item in (value if isinstance(value, list) else [value])]
    return _as_scalar(value, types)


def _from_json_value(value: Any, schema: Any, shapes: Shapes) -> Any:
    return _as_scalar(_from_json_text(value, schema, shapes), _types(schema, shapes))


def _as_scalar(value: Any, types: set[str]) -> Any:
    if type(value) is int and types == {"string"} and not exactjson.has_too_many_digits(value):
        return str(value)
    if not isinstance(value, str) or "string" in types:
        return value
    if "boolean" in types and value.lower() in ("true", "false"):
        return value.lower() == "true"
    if types & {"integer", "number"} and _NUMBER.fullmatch(value):
        return Decimal(value) if "." in value else int(value)
    return value


def _body_arguments(
    operation: OperationSpec, usual: RequestBody, arguments: Mapping[str, Any], bound: Mapping[str, Any]
) -> dict[str, Any]:
    shapes, value = operation.context.shapes, arguments["body"]
    if usual.others and bound and HiddenArguments.of(operation, bound).covers_undeclared(CONTENT_TYPE):
        return {"body": _coerce_body(usual, value, shapes)}
    if (named := given(operation, arguments, CONTENT_TYPE)) is not None:
        return {"body": _coerce_body(body_as(operation, named, value) or usual, value, shapes)}
    value = _coerce_body(body_for(usual, value), value, shapes)
    if not usual.others or isinstance(value, File) or body_for(usual, value) is not usual:
        return {"body": value}
    if isinstance(value, str | bytes):
        name = _type_of_document(usual, value, shapes)
    else:
        name = _type_of_data(operation, usual, {**arguments, "body": value}, bound)
    if name is None:
        return {"body": value}
    return {"body": _coerce_body(usual.others[name], value, shapes), f"header.{CONTENT_TYPE}": name}


def _coerce_body(body: RequestBody, value: Any, shapes: Shapes) -> Any:
    kind = media.kind_of(body.media_type)
    if kind in ("form", "multipart") and isinstance(value, dict | str):
        value = _from_json_text(value, body.written_schema, shapes)
        return _from_text(value, body.written_schema, shapes) if isinstance(value, dict) else value
    return _from_json_text(value, body.written_schema, shapes) if kind == "json" else value


def _type_of_document(usual: RequestBody, value: str | bytes, shapes: Shapes) -> str | None:
    """Return the other type in which a document given as text or bytes is sent, or None for the usual one."""
    start = value[:200] if isinstance(value, str) else value[:200].decode(errors="replace")
    kind, types = media.kind_of(usual.media_type), _types(usual.written_schema, shapes)
    # Malformed JSON is a mistake to report, and not plain text.
    if kind not in media.STRUCTURED or "string" in types or _JSON_TEXT.match(start):
        return None
    kinds = {name: media.kind_of(name) for name in usual.others if "*" not in name}
    if _MARKUP.match(start) and (xml := media.preferred(name for name in kinds if kinds[name] == "xml")):
        return xml
    wanted = ("text", "multipart") if isinstance(value, str) else ("binary", "text", "multipart")
    fitting = [
        name
        for name, other in usual.others.items()
        if kinds.get(name) in wanted
        and (kinds[name] != "multipart" or start.startswith("--"))
        and _types(other.written_schema, shapes) <= {"string"}
    ]
    if types and len({media.essence(name) for name in fitting}) > 1:
        raise invalid_argument("body", f"it could be {' or '.join(sorted(fitting))}, so say which as `{CONTENT_TYPE}`")
    return media.preferred(fitting) if types else None


def _type_of_data(
    operation: OperationSpec, usual: RequestBody, arguments: Mapping[str, Any], bound: Mapping[str, Any]
) -> str | None:
    """Return the other type that the data fits, if it does not fit the usual one."""
    shapes, is_list = operation.context.shapes, isinstance(arguments["body"], list | tuple)

    def fits(name: str | None) -> bool:
        with suppress(InvalidArguments):
            return bool(check_arguments(operation, {**arguments, f"header.{CONTENT_TYPE}": name}, bound))
        return False

    def is_patch(name: str) -> bool:
        return media.essence(name) == _JSON_PATCH

    json_types = [name for name in usual.others if media.kind_of(name) == "json" and "*" not in name]
    # A JSON Patch is always a list, and a merge patch that is a list would replace the whole resource.
    if is_patch(usual.media_type) and not is_list and "object" in (_types(usual.written_schema, shapes) or {"object"}):
        return next(filter(fits, json_types), None)
    if is_list and "merge-patch" in usual.media_type:
        return next(filter(fits, filter(is_patch, json_types)), None)
    # A type whose schema says nothing would fit every mistake.
    described = [
        name
        for name, other in usual.others.items()
        if other.written_schema != usual.written_schema
        and "*" not in name
        and (
            "array" in _types(other.written_schema, shapes) or is_patch(name)
            if is_list
            else shapes.members(other.written_schema)
        )
    ]
    return next(filter(fits, described), None) if described and not fits(None) else None
