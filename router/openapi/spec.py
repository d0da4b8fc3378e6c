"""One OpenAPI document and its operations."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from router.model.errors import InvalidSpec, UnknownOperation
from router.openapi.context import SpecContext, operations_in
from router.openapi.document import is_spec
from router.openapi.lenient import as_text, shorten
from router.openapi.operation import OperationSpec
from router.openapi.refs import AZURE_PATHS, scope_warnings
from router.openapi.values import SecurityScheme

_CONTENT_KEYS = ("paths", AZURE_PATHS, "webhooks", "x-webhooks", "components", "definitions")


class Spec:
    """A bundled Swagger 2.0 or OpenAPI 3.0 to 3.2 document, read on demand. Threads may share it.

    Raises InvalidSpec for anything else. A flaw inside an operation is only a warning on that operation.
    `dumped` is the document as `exactjson.dumps` writes it, from a caller that has it anyway.
    """

    def __init__(self, document: Any, *, dumped: bytes | None = None) -> None:
        self.context = context = SpecContext(document, _dialect_of(document), dumped)
        if not isinstance(context.resolver.follow(document.get("paths")), dict | None):
            raise InvalidSpec("The document's `paths` is not a mapping from paths to operations.")
        info = context.resolver.mapping(document.get("info"))
        self.title = as_text(info.get("title")).strip()
        self.description = as_text(context.resolver.follow(info.get("description"))).strip()
        self.version = as_text(info.get("version"))
        self.security_schemes: Mapping[str, SecurityScheme] = context.schemes
        self._operations: dict[tuple[str, str], OperationSpec] = {}

    @cached_property
    def warnings(self) -> list[str]:
        """Flaws that belong to no one operation."""
        found = [] if self.title else ["The document has no title."]
        for path, item in self.context.paths.items():
            if not path.startswith("x-") and not isinstance(self.context.resolver.follow(item), dict):
                found.append(f"The path {path} holds nothing that can be read.")
        for path in self.context.resolver.mapping(self.context.document.get(AZURE_PATHS)):
            if path not in self.context.azure_paths:
                found.append(f"`{AZURE_PATHS}` repeats the path {path}, and only what `paths` has for it was read.")
        return [*found, *scope_warnings(self.context.resolver)]

    def operations(self) -> list[OperationSpec]:
        """List the operations that can be called, in the document's order. Webhooks and callbacks are left out."""
        found = []
        for path, written in self.context.paths.items():
            item = {} if path.startswith("x-") else self.context.resolver.mapping(written)
            for method, node in operations_in(item).items():
                found.append(OperationSpec(self.context, method, path, item, node))
        return found

    def operation(self, method: str, path: str) -> OperationSpec:
        """Look up an operation by its path key as written. It is cached, with its validators, for the next call."""
        method = method.upper()
        if (method, path) not in self._operations:
            item = self.context.resolver.mapping(self.context.paths.get(path))
            written = operations_in(item)
            if method not in written:
                raise UnknownOperation(f"The spec has no operation {method} {path}.")
            operation = OperationSpec(self.context, method, path, item, written[method])
            self._operations.setdefault((method, path), operation)
        return self._operations[method, path]


def _dialect_of(document: Any) -> str:
    if not is_spec(document):
        found = "it is empty" if document is None else "it has no top-level `openapi` or `swagger` key"
        raise InvalidSpec(f"This is not an OpenAPI document: {found}.")
    key = "openapi" if "openapi" in document else "swagger"
    written = as_text(document[key]).strip()
    match = re.fullmatch(r"v?(2(?:\.0)?|3(?:\.[012])?)(\.(?<=\.\d\.).*|-.*)?", written)
    if match is None:
        raise InvalidSpec(f"The document says `{key}: {shorten(written, 40)}`, which is not a known version.")
    if not any(name in document for name in _CONTENT_KEYS):
        raise InvalidSpec("The document has no `paths`; it may have been cut short.")
    return match[1] if "." in match[1] else f"{match[1]}.0"
