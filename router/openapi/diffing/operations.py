"""How two versions of one operation differ, servers and security aside."""

from collections.abc import Iterator

from router.openapi.context import operations_in
from router.openapi.diffing.content import compare_bodies, compare_replies
from router.openapi.diffing.findings import Finding, listed, plain
from router.openapi.diffing.parameters import compare_parameters
from router.openapi.diffing.sides import Sides
from router.openapi.lenient import Node
from router.openapi.operation import OperationSpec

_SHARED = frozenset({"summary", "description", "parameters", "servers"})
_KNOWN = _SHARED | {"operationId", "tags", "deprecated", "requestBody", "responses", "security"}
_SWAGGER = frozenset({"consumes", "produces", "schemes"})


def compare_operations(sides: Sides, old: OperationSpec, new: OperationSpec) -> Iterator[Finding]:
    if (old.method, old.template.identity()) != (new.method, new.template.identity()):
        yield "breaking", f"The operation moved to {new.method} {plain(new.path, 1000)}."
    if old.operation_id != new.operation_id:
        was, now = (plain(each.operation_id or "none") for each in (old, new))
        yield "safe", f"The operationId changed from {was} to {now}."
    if new.deprecated and not old.deprecated:
        yield "review", "The operation is now deprecated."
    if old.deprecated and not new.deprecated:
        yield "safe", "The operation is no longer deprecated."
    yield from _annotations(sides, old, new)
    yield from compare_parameters(sides, old, new)
    yield from compare_bodies(sides, old, new)
    yield from compare_replies(sides, old, new)
    yield from sides.others(old.written[1], new.written[1], _KNOWN | _SWAGGER, "the operation")
    yield from sides.others(_rest_of_path(old), _rest_of_path(new), _SHARED, "the path")


def _annotations(sides: Sides, old: OperationSpec, new: OperationSpec) -> Iterator[Finding]:
    was, now = ({"summary": each.summary, "description": each.description} for each in (old, new))
    yield from sides.texts(was, now, was, "the operation")
    if set(old.tags) != set(new.tags):
        yield "review", f"The tags changed from {listed(old.tags)} to {listed(new.tags)}."
    # A manifest can bind an argument to one of these, so the impact report has to hear of them.
    for key, value in sorted(old.extensions.items()):
        if not isinstance(value, dict | list) and value != new.extensions.get(key):
            yield "safe", f"The extension {plain(key)!r} {'changed' if key in new.extensions else 'was removed'}."


def _rest_of_path(operation: OperationSpec) -> Node:
    item = operation.written[0]
    methods = {*operations_in(item), "ADDITIONALOPERATIONS"}
    return {key: value for key, value in item.items() if key.upper() not in methods}
