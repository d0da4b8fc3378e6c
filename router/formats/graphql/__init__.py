"""GraphQL: each query and mutation field is an operation, and a call is one document with variables."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from router.config.manifest import Pagination
from router.exact import exactjson
from router.formats.graphql import changes, defaults, documents, personal_paths, replies, schemas
from router.formats.graphql.selections import PAGE_SIZE, query_for
from router.formats.protocol import Format, Generated, Mark, Reading, Send, named_arguments
from router.model.changes import Change
from router.openapi import HttpRequest, OperationSpec, Spec
from router.openapi.lenient import shorten
from router.transport import HttpReply

_DEFAULT_SHOWN = 700


class GraphQL(Format):
    def discover(self, send: Send, source: str) -> bytes:
        return schemas.introspect(send, source)

    def generate(self, data: bytes, source: str, name: str, endpoint: str | None) -> Generated:
        return documents.generate(schemas.read_schema(data, source), name, endpoint)

    def describe(self, operation: OperationSpec, *, hidden: Collection[str], path: str | None, budget: int) -> str:
        root, advice = schemas.root_of(operation), ""
        if root.default_selection and path in (None, "signature", root.selector):
            room = budget // 2 if path == root.selector else min(budget // 5, _DEFAULT_SHOWN)
            advice = f"\nWithout `{root.selector}`, the reply has only: {shorten(root.default_selection, room)}"
        advice = "" if root.selector in hidden else advice
        return super().describe(operation, hidden=hidden, path=path, budget=budget - len(advice)) + advice

    def build_request(
        self, operation: OperationSpec, arguments: Mapping[str, Any], bound: Mapping[str, Any]
    ) -> HttpRequest:
        root = schemas.root_of(operation)
        values, request = named_arguments(operation, arguments, bound)
        query = query_for(root, values.pop(root.selector, None), frozenset(bound))
        if schemas.needs_page_size(root.field, values):
            values["first"] = PAGE_SIZE
        body = {"query": query.text(values), "variables": {**values, **query.variables}}
        own = {name.lower() for name, _ in schemas.HEADERS}
        headers = (*schemas.HEADERS, *(pair for pair in request.headers if pair[0].lower() not in own))
        path = operation.context.document.get(documents.PATH_KEY, "")
        return replace(request, method="POST", path=path, headers=headers, body=exactjson.dumps(body))

    def read_reply(self, operation: OperationSpec, reply: HttpReply, data: Any, *, writes: bool) -> Reading | None:
        return replies.read(schemas.root_of(operation), reply.status, data, writes=writes)

    def pagination(self, operation: OperationSpec, arguments: Mapping[str, Any]) -> Pagination | None:
        root = schemas.root_of(operation)
        backwards = any(arguments.get(name) is not None for name in ("last", "before"))
        if backwards or "after" not in root.field.args or not schemas.is_connection(root.field.type):
            return None
        return query_for(root, arguments.get(root.selector), frozenset()).pagination

    def default_fields(self, operation: OperationSpec) -> Mapping[str, Any] | None:
        return defaults.fields_in(schemas.root_of(operation).default_selection)

    def further_marks(self, operation: OperationSpec, marks: Sequence[Mark]) -> Iterable[Mark]:
        return personal_paths.marks_by_every_path(schemas.root_of(operation), marks)

    def diff(self, old: Spec, new: Spec) -> list[Change]:
        return changes.diff(old, new)


FORMAT = GraphQL()
