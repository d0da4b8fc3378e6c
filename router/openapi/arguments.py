"""Merges the caller's arguments with the values that the manifest binds, and validates the result."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from router.exact.typed import File
from router.model.errors import InvalidArguments, did_you_mean
from router.openapi import media
from router.openapi.bodies import MISPLACED_FILE, is_preencoded, unknown_fields
from router.openapi.inputs import Place, place_of
from router.openapi.json_schema import typed_choice
from router.openapi.lenient import shorten
from router.openapi.negotiation import ACCEPT, CONTENT_TYPE, accept_as, body_as, header_named
from router.openapi.operation import OperationSpec
from router.openapi.serialize import map_leaves, to_plain, to_text
from router.openapi.shapes import Shapes, is_nullable
from router.openapi.validation import ArgumentValidator, invalid_argument, invalid_arguments
from router.openapi.values import RequestBody

_SET_BY_ROUTER = "it is set by the router, so leave it out"
_GIVEN_TWICE = "it is given twice, under two names"


@dataclass(slots=True)
class HiddenArguments:
    """The arguments that a caller may not supply, sorted by where they go."""

    arguments: set[str] = field(default_factory=set)
    places: set[Place] = field(default_factory=set)
    """The places of values for which the spec declares no parameter."""
    body_paths: set[tuple[str, ...]] = field(default_factory=set)

    @classmethod
    def of(cls, operation: OperationSpec, names: Collection[str]) -> "HiddenArguments":
        hidden = cls()
        for name in names:
            head, _, rest = name.partition(".")
            if argument := _argument(operation, name):
                hidden.arguments.add(argument)
            elif head == "body":
                hidden.body_paths.add(tuple(rest.split(".")))
            elif head in ("header", "query", "cookie") and rest:
                hidden.places.add(place_of(head, rest))
            else:
                # A plain name that several parameters share hides them all.
                hidden.arguments.update(
                    parameter.argument for parameter in operation.parameters if parameter.name == name
                )
                hidden.places.update(place_of(location, name) for location in ("header", "query", "cookie"))
        return hidden

    def covers_undeclared(self, name: str) -> bool:
        location, _, rest = name.partition(".")
        candidates = {place_of(location, rest), place_of("header", name), ("query", name), ("cookie", name)}
        return not self.places.isdisjoint(candidates)


@dataclass(slots=True)
class CheckedArguments:
    """The validated values of one request, as plain data that is ready to be serialised."""

    hidden: HiddenArguments
    body: RequestBody | None = None
    """The operation's body, in the media type that fits the value."""
    media_types: dict[str, Any] = field(default_factory=dict)
    """What the caller gave as `Content-Type` and `Accept`."""
    by_argument: dict[str, Any] = field(default_factory=dict)
    undeclared: list[tuple[str, str, Any]] = field(default_factory=list)
    """The location, name and value of each bound value that has no parameter."""


def check_arguments(
    operation: OperationSpec, arguments: Mapping[str, Any], bound: Mapping[str, Any]
) -> CheckedArguments:
    """Merge the arguments with the bound values. Raises InvalidArguments unless together they fit the operation."""
    if not isinstance(arguments, Mapping):
        raise InvalidArguments("The arguments must be an object of names and values.")
    values = CheckedArguments(HiddenArguments.of(operation, bound))
    for name, value in arguments.items():
        _add_argument(operation, values, str(name), value)
    if ACCEPT in values.media_types:
        values.media_types[ACCEPT] = accept_as(operation, values.media_types[ACCEPT])
    values.body = body_as(operation, values.media_types.get(CONTENT_TYPE), values.by_argument.get("body"))
    if values.hidden.body_paths and isinstance(values.by_argument.get("body"), File):
        raise invalid_argument("body", "the router sets some of its fields, so it cannot be a File")
    if values.hidden.body_paths and isinstance(values.by_argument.get("body"), str | bytes):
        raise invalid_argument("body", "the router sets some of its fields, so an object is needed")
    for path in values.hidden.body_paths:
        if _has_field(_with_exploded_fields(values.body, values.by_argument.get("body")), path):
            raise invalid_argument(".".join(("body", *path)), _SET_BY_ROUTER)
    # Sorted, so that a whole body is in place before its fields.
    for name in sorted(bound):
        if bound[name] is not None:
            _add_bound_value(operation, values, name, to_plain(bound[name], name))
    problems = _check_parameters(operation, values) + _check_body(operation, values)
    if problems:
        raise invalid_arguments(problems)
    return values


def _argument(operation: OperationSpec, name: str) -> str | None:
    return name if name == "body" else operation.argument_for(name)


def _add_argument(operation: OperationSpec, values: CheckedArguments, name: str, value: Any) -> None:
    argument = _argument(operation, name)
    if argument in values.hidden.arguments or (not argument and values.hidden.covers_undeclared(name)):
        raise invalid_argument(name, _SET_BY_ROUTER)
    if argument is None and (header := header_named(operation, name)):
        if value is not None and values.media_types.setdefault(header, value) != value:
            raise invalid_argument(header, _GIVEN_TWICE)
        return
    if argument is None or (argument == "body" and operation.body is None and not operation.argument_for(name)):
        repeats_the_path = isinstance(value, str) and operation.template.fixed_values().get(name) == value
        if repeats_the_path or (argument == "body" and value is None):
            return
        raise _unknown(operation, name, values.hidden)
    if argument in values.by_argument:
        raise invalid_argument(argument, _GIVEN_TWICE)
    values.by_argument[argument] = to_plain(value, argument)


def _unknown(operation: OperationSpec, name: str, hidden: HiddenArguments) -> InvalidArguments:
    known = [parameter.argument for parameter in operation.parameters]
    if operation.body is not None:
        known.append("body")
    known = [argument for argument in known if argument not in hidden.arguments]
    clashing = [argument for argument in known if argument.partition(".")[2] == name]
    if clashing:
        advice = f" Write {' or '.join(clashing)}."
    elif operation.body and name in operation.context.shapes.members(operation.body.written_schema):
        advice = " It is a field of the request body, which goes whole under 'body'."
    else:
        advice = did_you_mean(name, known) or f" It takes {shorten(', '.join(known), 400) or 'none'}."
    return InvalidArguments(f"Unknown argument {shorten(name, 80)!r}.{advice}", argument=shorten(name, 80))


def _has_field(value: Any, path: tuple[str, ...]) -> bool:
    """Tell whether a body has a field. Case is ignored, as it is by the JSON readers of Go and .NET."""
    if not path:
        return True
    if isinstance(value, list):
        return any(_has_field(item, path) for item in value)
    for key, item in value.items() if isinstance(value, dict) else ():
        # In a form, the key `a[b]` is the field b of a.
        steps = [step for step in key.casefold().replace("]", "").split("[") if step] or [key]
        if all(step == wanted.casefold() for step, wanted in zip(steps, path, strict=False)) and _has_field(
            item, path[len(steps) :]
        ):
            return True
    return False


def _with_exploded_fields(body: RequestBody | None, value: Any) -> list[Any]:
    """List a body and those of its objects whose keys are sent as if they were the body's own."""
    encodings = body.encodings if body and isinstance(value, dict) else {}
    styles = {name: encoding.style for name, encoding in encodings.items() if encoding.style}
    exploded = [name for name, style in styles.items() if style.explode and style.name != "deepObject"]
    return [value, *(value.get(name) for name in exploded)]


def _add_bound_value(operation: OperationSpec, values: CheckedArguments, name: str, value: Any) -> None:
    argument = _argument(operation, name)
    head, _, rest = name.partition(".")
    shapes = operation.context.shapes
    parameter = next((candidate for candidate in operation.parameters if candidate.argument == argument), None)
    if parameter:
        values.by_argument[parameter.argument] = _converted(value, parameter.written_schema, shapes)
    elif head == "body" and values.body:
        path, body = rest.split(".") if rest else [], values.by_argument.get("body")
        values.by_argument["body"] = _with_field(body, path, value, values.body.written_schema, shapes)
    elif head in ("header", "query", "cookie") and rest:
        values.undeclared.append((head, rest, value))
    else:
        raise InvalidArguments(
            f"The bound value {name!r} matches no parameter or body field of this operation.",
            hint="In the manifest, name a parameter, or write header.NAME, query.NAME or body.FIELD.",
            argument=name,
        )


def _with_field(holder: Any, path: list[str], value: Any, schema: Any, shapes: Shapes) -> Any:
    if not path:
        return _converted(value, schema, shapes)
    if isinstance(holder, list):
        items = shapes.of(schema).keywords.get("items")
        return [_with_field(item, path, value, items, shapes) for item in holder]
    if not isinstance(holder, dict | None):
        raise invalid_argument("body", f"an object is needed where the router sets {path[0]!r}")
    holder, child = holder or {}, shapes.members(schema).get(path[0])
    if any(key != path[0] and key.casefold() == path[0].casefold() for key in holder):
        raise invalid_argument("body", f"write {path[0]!r} in exactly that case")
    return holder | {path[0]: _with_field(holder.get(path[0]), path[1:], value, child, shapes)}


def _converted(value: Any, schema: Any, shapes: Shapes) -> Any:
    """Convert a bound value to the type of its schema, since a manifest's templates yield only text."""
    types = [name for shape in shapes.variants(schema) for name in shape.types if name != "null"]
    if types == ["array"] and not isinstance(value, list):
        return [typed_choice(value, shapes.of(shapes.of(schema).keywords.get("items")).types)]
    return typed_choice(value, types)


def _check_parameters(operation: OperationSpec, values: CheckedArguments) -> list[tuple[str, str]]:
    problems = []
    for parameter in operation.parameters:
        argument = parameter.argument
        value = values.by_argument.pop(argument, None)
        if value is None and not parameter.required:
            continue
        shape = operation.context.shapes.of(parameter.written_schema)
        if value is None and len(shape.choices) == 1:
            value = _converted(shape.choices[0], parameter.written_schema, operation.context.shapes)
        if isinstance(value, Decimal) and "integer" in shape.types and value == value.to_integral_value():
            value = int(value)
        found = [(argument, "it is required")]
        if value is not None:
            found = problems_of(operation, argument, parameter.written_schema, value)
        if argument in values.hidden.arguments:
            found = [(where, f"{what} (the manifest sets it, not the caller)") for where, what in found]
        problems += found
        values.by_argument[argument] = value
    return problems


def _check_body(operation: OperationSpec, values: CheckedArguments) -> list[tuple[str, str]]:
    body, by_argument, shapes = values.body, values.by_argument, operation.context.shapes
    if body is None:
        return []
    if (value := by_argument.get("body")) is not None:
        is_other_form = operation.body and body.written_schema != operation.body.written_schema
        is_chosen_by_file = body is not operation.body and CONTENT_TYPE not in values.media_types
        if (is_other_form or is_chosen_by_file) and (unknown := unknown_fields(body, value, shapes)):
            return unknown
        preencoded = is_preencoded(body, value, shapes)
        if isinstance(value, dict) and media.kind_of(body.media_type) == "multipart":
            value = {name: _contents(part) for name, part in value.items()}
        return [] if preencoded else problems_of(operation, "body", body.written_schema, value)
    if not body.required:
        by_argument.pop("body", None)
        return []
    takes_null = any(
        "null" in shape.types or is_nullable(shape.keywords) for shape in shapes.variants(body.written_schema)
    )
    return [] if "body" in by_argument and takes_null else [("body", "it is required")]


def _contents(part: Any) -> Any:
    """Return a field of a multipart body with bytes in place of its files."""
    if isinstance(part, list):
        return [item.content if isinstance(item, File) else item for item in part]
    return part.content if isinstance(part, File) else part


def problems_of(operation: OperationSpec, argument: str, schema: Any, value: Any) -> list[tuple[str, str]]:
    """List each place in one argument that breaks its schema, with what is wrong there."""

    def as_text(leaf: bytes | File) -> str:
        if isinstance(leaf, File):
            raise invalid_argument(argument, MISPLACED_FILE)
        return to_text(leaf)

    if id(schema) not in operation.validators:
        operation.validators[id(schema)] = ArgumentValidator(schema, operation.context)
    return operation.validators[id(schema)].problems(argument, map_leaves(value, (bytes, File), as_text))
