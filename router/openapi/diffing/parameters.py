"""How the parameters of an operation changed."""

from collections.abc import Hashable, Iterator
from typing import Any

from router.openapi.diffing.findings import Finding, place
from router.openapi.diffing.matching import match
from router.openapi.diffing.rules import presence
from router.openapi.diffing.sides import Sides
from router.openapi.diffing.views import View
from router.openapi.inputs import Place, place_of
from router.openapi.lenient import Node, as_flag, as_list, as_text
from router.openapi.operation import OperationSpec
from router.openapi.template import PLACEHOLDER, parameter_name
from router.openapi.values import Parameter, Style

_KNOWN = frozenset(
    {"name", "in", "required", "description", "schema", "content", "deprecated"}
    | {"style", "explode", "allowReserved", "collectionFormat"}
)


def compare_parameters(sides: Sides, old: OperationSpec, new: OperationSpec) -> Iterator[Finding]:
    old_nodes, new_nodes = _written(old), _written(new)
    same_path = old.template.identity() == new.template.identity()
    renamed = dict(zip(_placeholders(old), _placeholders(new), strict=True)) if same_path else {}
    before = [(_place(each, renamed), each) for each in sorted(old.parameters, key=_place)]
    after = [(_place(each), each) for each in sorted(new.parameters, key=_place)]
    for left, right in match(before, after, [lambda one: one[0]]):
        was, now = left and left[1], right and right[1]
        name = next(each.argument for each in (was, now) if each)
        for level, text in presence(was.required if was else None, now.required if now else None, request=True):
            yield level, f"The parameter {place(name)} {text}."
        if was and now:
            yield from _compare(sides, was, now)
            yield from _rest(sides, old_nodes.get(_place(was), {}), new_nodes.get(_place(now), {}), name)
    yield from _unsent(sides, _without(old_nodes, old), _without(new_nodes, new))


def on_the_wire(style: Style, *views: View) -> Hashable:
    """The part of a style that shows in a request. The dialects' defaults differ, but only for lists and objects."""
    name = "form" if style.name in ("spaceDelimited", "pipeDelimited") else style.name
    if all(view.may_be("array") or view.may_be("object") for view in views) and any(
        view.types or view.groups for view in views
    ):
        return name, style.allow_reserved, style.explode or style.separator
    return name, style.allow_reserved


def _compare(sides: Sides, old: Parameter, new: Parameter) -> Iterator[Finding]:
    name = place(old.argument)
    if old.argument != new.argument:
        # Either a placeholder has a new name, a header is spelt otherwise, or a name now clashes with another.
        message = f"The parameter {name} is now passed as {place(new.argument)}."
        yield "breaking" if old.name == new.name and new.argument != new.name else "review", message
    if sides.text_differs(old.description, new.description):
        yield "review", f"{name} has a changed description."
    views = sides.old_views.of([old.written_schema]), sides.new_views.of([new.written_schema])
    if (old.media_type, on_the_wire(old.style, *views)) != (new.media_type, on_the_wire(new.style, *views)):
        yield "breaking", f"The parameter {name} is written differently in the request."
    yield from sides.schemas(_schema(old), _schema(new), old.argument, request=True)


def _schema(parameter: Parameter) -> Any:
    """Swagger mixes a parameter's keys with its schema's, and this one is the parameter's."""
    schema = parameter.written_schema
    if isinstance(schema, dict) and "deprecated" in schema:
        return {key: value for key, value in schema.items() if key != "deprecated"}
    return schema


def _rest(sides: Sides, old: Node, new: Node, name: str) -> Iterator[Finding]:
    was, now = (
        as_flag(node.get("deprecated")) or as_flag(context.resolver.mapping(node.get("schema")).get("deprecated"))
        for node, context in ((old, sides.old), (new, sides.new))
    )
    if was != now:
        yield "review" if now else "safe", f"{place(name)} is {'now' if now else 'no longer'} deprecated."
    yield from sides.others(_own_keys(old), _own_keys(new), _KNOWN, place(name))


def _own_keys(node: Node) -> Node:
    return node if "schema" in node or "content" in node else {"allowEmptyValue": node.get("allowEmptyValue")}


def _unsent(sides: Sides, old: dict[Place, Node], new: dict[Place, Node]) -> Iterator[Finding]:
    """Those that no caller passes, such as Authorization, or that could not be read. The provider may still care."""
    for key in sorted(old.keys() | new.keys()):
        was, now = old.get(key, {}), new.get(key, {})
        name = as_text((was or now).get("name")) or key[1] or "?"
        schemas = (
            node.get("schema", {word: value for word, value in node.items() if word not in _KNOWN})
            for node in (was, now)
        )
        if (
            (key in old) != (key in new)
            or as_flag(was.get("required")) != as_flag(now.get("required"))
            or sides.text_differs(was.get("description"), now.get("description"))
            or not sides.sameness.holds("schema", *schemas)
        ):
            verb = "was added" if key not in old else "changed" if key in new else "was removed"
            yield "review", f"The parameter {place(name)}, which callers do not pass, {verb}."


def _written(operation: OperationSpec) -> dict[Place, Node]:
    resolver, found = operation.context.resolver, {}
    for level in operation.written:
        for entry in as_list(resolver.follow(level.get("parameters"))):
            node = resolver.mapping(entry) or (entry if isinstance(entry, dict) else {})
            location, name = as_text(node.get("in")).lower(), as_text(node.get("name", node.get("$ref"))).strip()
            if location not in ("body", "formdata"):
                found[place_of(location, parameter_name(name) if location == "path" else name)] = node
    return found


def _without(nodes: dict[Place, Node], operation: OperationSpec) -> dict[Place, Node]:
    sent = set(map(_place, operation.parameters))
    return {key: node for key, node in nodes.items() if key not in sent}


def _place(parameter: Parameter, renamed: dict[str, str] | None = None) -> Place:
    if renamed and parameter.location == "path":
        return "path", renamed.get(parameter.name, parameter.name)
    return place_of(parameter.location, parameter.name)


def _placeholders(operation: OperationSpec) -> list[str]:
    template = operation.template
    written = PLACEHOLDER.findall(template.path + "?" + "&".join(sorted(template.query)))
    return list(map(parameter_name, written))
