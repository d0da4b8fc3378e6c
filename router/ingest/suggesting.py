"""Guesses, from parameters' names, at what the router should set and no agent should."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from router.catalog.versions import bound_name, without_credentials
from router.config.manifest import OperationEntry
from router.openapi import OperationSpec, Parameter

_REQUEST_ID = re.compile(r".*(request|correlation|interaction|trace)id")
_KEPT_AS_KEY = re.compile(r"idempoten|stores keys", re.IGNORECASE)
_VERSION = re.compile(r"xv|.*version")
_TENANT = re.compile(r".*tenant(id)?")
_ORGANISATION = re.compile(r".*(org|organi[sz]ation)id")
_HEADER_NAME = re.compile(r"[A-Za-z0-9_.-]+")


@dataclass
class Suggestions:
    """Manifest keys: those for the whole API, and those for an operation by its address."""

    shared: dict[str, Any] = field(default_factory=dict)
    operations: dict[str, dict[str, Any]] = field(default_factory=dict)

    def entry(self, operation: OperationSpec) -> dict[str, Any]:
        return self.operations.setdefault(f"{operation.method} {operation.path}", {})

    def bindings(self, operation: OperationSpec) -> dict[str, Any]:
        own = self.operations.get(f"{operation.method} {operation.path}", {})
        return {**self.shared.get("bind", {}), **own.get("bind", {})}


def suggest_bindings(
    operations: Sequence[OperationSpec], writes: Sequence[OperationSpec], terms: OperationEntry, version: str
) -> Suggestions:
    """`terms` are those that defaults give already, and `version` is the spec's own."""
    found = Suggestions()
    for name, guesses in _guesses(operations, terms, version).items():
        takers = sum(1 for one in operations if bound_name(one, name))
        if len(guesses) == takers and all(value == guesses[0][1] for _, value in guesses):
            found.shared.setdefault("bind", {})[name] = guesses[0][1]
            continue
        for operation, value in guesses:
            found.entry(operation).setdefault("bind", {})[name] = value
    if not terms.idempotency_header:
        _add_idempotency(found, writes)
    return found


def _guesses(
    operations: Sequence[OperationSpec], terms: OperationEntry, version: str
) -> dict[str, list[tuple[OperationSpec, Any]]]:
    guesses: dict[str, list[tuple[OperationSpec, Any]]] = {}
    spelling: dict[str, str] = {}
    for operation in operations:
        bound = {bound_name(operation, name) for name in terms.bind}
        for parameter in without_credentials(operation, terms).parameters:
            if parameter.argument not in bound and (value := _template(parameter, operation, version)) is not None:
                name = parameter.argument
                if parameter.location == "header":
                    name = spelling.setdefault(name.lower(), name)
                guesses.setdefault(name, []).append((operation, value))
    return guesses


def _template(parameter: Parameter, operation: OperationSpec, version: str) -> Any:
    name = _folded(parameter)
    if _TENANT.fullmatch(name):
        return "{caller.tenant}"
    if parameter.location != "header" or _is_idempotency_key(parameter):
        return None
    if _ORGANISATION.fullmatch(name):
        return "{caller.tenant}"
    if _REQUEST_ID.fullmatch(name):
        return "{uuid}"
    return _version(parameter, operation, version) if _VERSION.fullmatch(name) else None


def _version(parameter: Parameter, operation: OperationSpec, version: str) -> Any:
    if "x-version" in operation.extensions:
        return "{operation.x-version}"
    shape = operation.context.shapes.of(dict(parameter.schema))
    said = [shape.keywords.get("default"), *shape.choices[-1:], shape.keywords.get("example")]
    value = next((one for one in said if one is not None), (parameter.required and version) or None)
    if value is None or isinstance(value, int):
        return value
    return str(value).replace("{", "{{").replace("}", "}}")


def _add_idempotency(found: Suggestions, writes: Sequence[OperationSpec]) -> None:
    """A write with the header is retried, so it is suggested for the API only if every write declares it."""
    keyed = [(one, name) for one in writes for name in _idempotency_headers(one)]
    if len({id(one) for one, _ in keyed}) == len(writes) and len({name.lower() for _, name in keyed}) == 1:
        found.shared["idempotency_header"] = keyed[0][1]
        return
    for operation, name in keyed:
        found.entry(operation).setdefault("idempotency_header", name)


def _idempotency_headers(operation: OperationSpec) -> Iterator[str]:
    for one in operation.parameters:
        if one.location == "header" and _is_idempotency_key(one) and _HEADER_NAME.fullmatch(one.name):
            yield one.name


def _is_idempotency_key(parameter: Parameter) -> bool:
    name = _folded(parameter)
    return "idempoten" in name or bool(_REQUEST_ID.fullmatch(name) and _KEPT_AS_KEY.search(parameter.description))


def _folded(parameter: Parameter) -> str:
    return re.sub("[^a-z]", "", parameter.name.lower())
