"""Compares two versions of one operation: its parameters, body, replies and annotations."""

from collections.abc import Iterator
from typing import Any

from router.openapi.context import operations_in
from router.openapi.diffing.comparison import SpecComparison
from router.openapi.diffing.findings import AnyFinding, Finding, as_shared, listed, match, place, plain
from router.openapi.diffing.keywords import compare_presence
from router.openapi.diffing.messages import compare_bodies, compare_replies, on_the_wire
from router.openapi.inputs import Place, place_of
from router.openapi.lenient import Node, as_flag, as_list, as_text
from router.openapi.operation import OperationSpec
from router.openapi.values import PLACEHOLDER, Parameter, parameter_name

_PARAMETER_KEYS = frozenset(
    {"name", "in", "required", "description", "schema", "content", "deprecated"}
    | {"style", "explode", "allowReserved", "collectionFormat"}
)


def compare_parameters(specs: SpecComparison, old: OperationSpec, new: OperationSpec) -> Iterator[AnyFinding]:
    old_nodes, new_nodes = _parameter_nodes(old), _parameter_nodes(new)
    same_path = old.template.identity() == new.template.identity()
    renamed = dict(zip(_placeholders(old), _placeholders(new), strict=True)) if same_path else {}
    before = [(_place(entry, renamed), entry) for entry in sorted(old.parameters, key=_place)]
    after = [(_place(entry), entry) for entry in sorted(new.parameters, key=_place)]
    for left, right in match(before, after, [lambda entry: entry[0]]):
        was, now = left and left[1], right and right[1]
        name = next(entry.argument for entry in (was, now) if entry)
        for level, text in compare_presence(was.required if was else None, now.required if now else None, request=True):
            yield level, f"The parameter {place(name)} {text}."
        if was and now:
            yield from _compare_parameter(specs, was, now)
            yield from _compare_other_keys(specs, old_nodes.get(_place(was), {}), new_nodes.get(_place(now), {}), name)
    yield from _compare_unsent(specs, _unsent_nodes(old_nodes, old), _unsent_nodes(new_nodes, new))


def _compare_parameter(specs: SpecComparison, old: Parameter, new: Parameter) -> Iterator[AnyFinding]:
    name = place(old.argument)
    if old.argument != new.argument:
        # Either a placeholder has a new name, a header is spelt otherwise, or a name now clashes with another.
        message = f"The parameter {name} is now passed as {place(new.argument)}."
        yield "breaking" if old.name == new.name and new.argument != new.name else "review", message
    if specs.text_differs(old.description, new.description):
        yield "review", f"{name} has a changed description."
    views = specs.old_views.of([old.written_schema]), specs.new_views.of([new.written_schema])
    if (old.media_type, on_the_wire(old.style, *views)) != (new.media_type, on_the_wire(new.style, *views)):
        yield "breaking", f"The parameter {name} is written differently in the request."
    yield from specs.schemas(_parameter_schema(old), _parameter_schema(new), old.argument, request=True)


def _parameter_schema(parameter: Parameter) -> Any:
    """Return a parameter's schema without `deprecated`, which in Swagger belongs to the parameter."""
    schema = parameter.written_schema
    if isinstance(schema, dict) and "deprecated" in schema:
        return {key: value for key, value in schema.items() if key != "deprecated"}
    return schema


def _compare_other_keys(specs: SpecComparison, old: Node, new: Node, name: str) -> Iterator[Finding]:
    was, now = (
        as_flag(node.get("deprecated")) or as_flag(context.resolver.mapping(node.get("schema")).get("deprecated"))
        for node, context in ((old, specs.old), (new, specs.new))
    )
    if was != now:
        yield "review" if now else "safe", f"{place(name)} is {'now' if now else 'no longer'} deprecated."
    yield from specs.others(_own_keys(old), _own_keys(new), _PARAMETER_KEYS, place(name))


def _own_keys(node: Node) -> Node:
    return node if "schema" in node or "content" in node else {"allowEmptyValue": node.get("allowEmptyValue")}


def _compare_unsent(specs: SpecComparison, old: dict[Place, Node], new: dict[Place, Node]) -> Iterator[Finding]:
    """Compare parameters that no caller passes, such as Authorization. The provider may still care about them."""
    for key in sorted(old.keys() | new.keys()):
        was, now = old.get(key, {}), new.get(key, {})
        name = as_text((was or now).get("name")) or key[1] or "?"
        schemas = (
            node.get("schema", {word: value for word, value in node.items() if word not in _PARAMETER_KEYS})
            for node in (was, now)
        )
        if (
            (key in old) != (key in new)
            or as_flag(was.get("required")) != as_flag(now.get("required"))
            or specs.text_differs(was.get("description"), now.get("description"))
            or not specs.equivalence.holds("schema", *schemas)
        ):
            verb = "was added" if key not in old else "changed" if key in new else "was removed"
            yield "review", f"The parameter {place(name)}, which callers do not pass, {verb}."


def _parameter_nodes(operation: OperationSpec) -> dict[Place, Node]:
    resolver, found = operation.context.resolver, {}
    for level in operation.levels:
        for entry in as_list(resolver.follow(level.get("parameters"))):
            node = resolver.mapping(entry) or (entry if isinstance(entry, dict) else {})
            location, name = as_text(node.get("in")).lower(), as_text(node.get("name", node.get("$ref"))).strip()
            if location not in ("body", "formdata"):
                found[place_of(location, parameter_name(name) if location == "path" else name)] = node
    return found


def _unsent_nodes(nodes: dict[Place, Node], operation: OperationSpec) -> dict[Place, Node]:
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


_SHARED = frozenset({"summary", "description", "parameters", "servers"})
_OPERATION_KEYS = _SHARED | {"operationId", "tags", "deprecated", "requestBody", "responses", "security"}
_SWAGGER = frozenset({"consumes", "produces", "schemes"})


def compare_operations(specs: SpecComparison, old: OperationSpec, new: OperationSpec) -> Iterator[AnyFinding]:
    if (old.method, old.template.identity()) != (new.method, new.template.identity()):
        yield "breaking", f"The operation moved to {new.method} {plain(new.path, 1000)}."
    if old.operation_id != new.operation_id:
        was, now = (plain(operation.operation_id or "none") for operation in (old, new))
        yield "safe", f"The operationId changed from {was} to {now}."
    if new.deprecated and not old.deprecated:
        yield "review", "The operation is now deprecated."
    if old.deprecated and not new.deprecated:
        yield "safe", "The operation is no longer deprecated."
    yield from _annotations(specs, old, new)
    for compare in (compare_parameters, compare_bodies, compare_replies):
        yield from map(as_shared, compare(specs, old, new))
    yield from specs.others(old.node, new.node, _OPERATION_KEYS | _SWAGGER, "the operation")
    yield from specs.others(_rest_of_path(old), _rest_of_path(new), _SHARED, "the path")


def _annotations(specs: SpecComparison, old: OperationSpec, new: OperationSpec) -> Iterator[Finding]:
    was, now = ({"summary": operation.summary, "description": operation.description} for operation in (old, new))
    yield from specs.texts(was, now, was, "the operation")
    if set(old.tags) != set(new.tags):
        yield "review", f"The tags changed from {listed(old.tags)} to {listed(new.tags)}."
    # A manifest can bind an argument to one of these, so the impact report must list their changes.
    for key, value in sorted(old.extensions.items()):
        if not isinstance(value, dict | list) and value != new.extensions.get(key):
            yield "safe", f"The extension {plain(key)!r} {'changed' if key in new.extensions else 'was removed'}."


def _rest_of_path(operation: OperationSpec) -> Node:
    item = operation.path_item
    methods = {*operations_in(item), "ADDITIONALOPERATIONS"}
    return {key: value for key, value in item.items() if key.upper() not in methods}
