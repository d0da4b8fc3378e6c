"""Infers what the router puts in a request by itself: request ids, versions, idempotency keys and the credential."""

import re
from collections.abc import Iterator
from typing import Any

from router.catalog.versions import bound_name, without_credentials
from router.inference.api import WHOLE_API, Api, Inferred
from router.inference.fields import folded
from router.openapi import OperationSpec, Parameter

_REQUEST_ID = re.compile(r".*(request|correlation|interaction|trace)id")
_ID_OF_ANOTHER = re.compile(r"original|parent|previous|related|payment|consent|transaction|amzn|b3")
_KEPT_AS_KEY = re.compile(r"(?<!not )(?<!non-)idempoten|stores keys", re.IGNORECASE)
_IDEMPOTENCY_KEY = re.compile(r".*idempoten(cy|ce|t)(key|id|token)?")
_API_VERSION = re.compile(r"xv|.*apiversion|x?acceptversion")
_SAYS_API_VERSION = re.compile(r"\bapi version|\bversion of (the |this |our )?(\w+ )?api\b", re.IGNORECASE)
_DATED_VERSION = re.compile(r"\d{4}-\d\d-\d\d(-\w+)?")
_API_KEY = re.compile(r"x?(api|subscription)key|x?apitoken|accesstoken")
_HEADER_NAME = re.compile(r"[A-Za-z0-9_.-]+")
_UUID_LENGTH = 36

_Binding = tuple[Any, str]
"""A template, and the evidence for it."""


def infer_requests(api: Api) -> Iterator[Inferred]:
    """Yield `auth`, `idempotency_header` and `bind` entries."""
    yield from _auth(api)
    yield from _idempotency_headers(api)
    yield from _bindings(api)


def tenant_parameters(operation: OperationSpec) -> Iterator[Parameter]:
    """Yield the parameters that seem to name the caller's tenant.

    These are only suggested to a person, since binding one denies every caller that lacks the attribute.
    """
    for parameter in operation.parameters:
        names = r".*(tenant(id)?|(org|organi[sz]ation)id)" if parameter.location == "header" else r".*tenant(id)?"
        if re.fullmatch(names, folded(parameter.name)):
            yield parameter


def _auth(api: Api) -> Iterator[Inferred]:
    """Find the place of a written credential, when the spec has no security scheme to give it."""
    if api.spec.security_schemes or api.written.oauth or api.written.credential in (None, "none"):
        return
    operations = api.operations.values()
    places = [{f"{p.location}:{p.name}" for p in op.parameters if _is_api_key(api, op, p)} for op in operations]
    everywhere = set.intersection(*places) if places else set()
    if len(everywhere) == 1:
        [place] = everywhere
        yield Inferred(WHOLE_API, "auth", place, f"Every operation takes the key `{place.partition(':')[2]}`.")
    elif not any(places) and any("x-scopes" in operation.extensions for operation in operations):
        yield Inferred(WHOLE_API, "auth", "bearer", "Operations list OAuth scopes under `x-scopes`.")


def _is_api_key(api: Api, operation: OperationSpec, parameter: Parameter) -> bool:
    if parameter.location not in ("header", "query") or not _API_KEY.fullmatch(folded(parameter.name)):
        return False
    return all(bound_name(operation, name) != parameter.argument for name in api.written.bind)


def _idempotency_headers(api: Api) -> Iterator[Inferred]:
    """A write with such a header is retried, so it is named only on the operations that declare it."""
    for address, operation in api.operations.items():
        if api.reads(address):
            continue
        for parameter in operation.parameters:
            if _is_idempotency_key(parameter) and parameter.argument not in _bound(api, address):
                named = _IDEMPOTENCY_KEY.fullmatch(folded(parameter.name))
                reason = "" if named else ", and its description says that it recognises a repeated request"
                evidence = f"The operation declares the header `{parameter.name}`{reason}."
                yield Inferred(address, "idempotency_header", parameter.name, evidence)


def _is_idempotency_key(parameter: Parameter) -> bool:
    if parameter.location != "header" or not _HEADER_NAME.fullmatch(parameter.name):
        return False
    if _IDEMPOTENCY_KEY.fullmatch(name := folded(parameter.name)):
        return True
    return name.endswith("requestid") and bool(_KEPT_AS_KEY.search(parameter.description))


def _bindings(api: Api) -> Iterator[Inferred]:
    """Bind a parameter once for the API if all that take it agree, and otherwise for each operation."""
    found: dict[str, dict[str, _Binding]] = {}
    spelling: dict[str, str] = {}
    for address, operation in api.operations.items():
        for parameter in operation.parameters:
            if (binding := _binding(api, operation, parameter)) and _is_free(api, address, parameter):
                name = parameter.argument
                if parameter.location == "header":
                    name = spelling.setdefault(name.lower(), name)
                found.setdefault(name, {})[address] = binding
    for name, bindings in found.items():
        takers = sum(1 for operation in api.operations.values() if bound_name(operation, name))
        first = next(iter(bindings.values()))
        if len(bindings) == takers and all(binding == first for binding in bindings.values()):
            bindings = {WHOLE_API: first}
        yield from (Inferred(address, f"bind.{name}", *binding) for address, binding in bindings.items())


def _is_free(api: Api, address: str, parameter: Parameter) -> bool:
    """Say whether nothing else sets a parameter: no binding, idempotency key or credential."""
    operation = api.operations[address]
    if not api.is_open(address, f"bind.{parameter.argument}") or parameter.argument in _bound(api, address):
        return False
    if parameter.name.lower() == (api.value(address, "idempotency_header") or "").lower():
        return False
    config = api.written.config_for(operation.method, operation.path)
    return any(other is parameter for other in without_credentials(operation, config).parameters)


def _bound(api: Api, address: str) -> set[str | None]:
    levels = (api.entries[WHOLE_API], api.entries.get(address, {}))
    return {bound_name(api.operations[address], name) for keys in levels for name in keys.get("bind", ())}


def _binding(api: Api, operation: OperationSpec, parameter: Parameter) -> _Binding | None:
    if parameter.location not in ("header", "query"):
        return None
    name = folded(parameter.name)
    if parameter.location == "header" and _REQUEST_ID.fullmatch(name):
        if _ID_OF_ANOTHER.search(name) or _is_idempotency_key(parameter) or not _takes_uuid(operation, parameter):
            return None
        return "{uuid}", f"The header `{parameter.name}` identifies one request."
    if _API_VERSION.fullmatch(name) or (name.endswith("version") and _SAYS_API_VERSION.search(parameter.description)):
        return _version(api, operation, parameter)
    return None


def _takes_uuid(operation: OperationSpec, parameter: Parameter) -> bool:
    """A spec's own pattern is never run here, so one is accepted only if it plainly allows hyphens."""
    shape = operation.context.shapes.of(parameter.written_schema)
    longest, pattern = shape.keywords.get("maxLength"), shape.keywords.get("pattern")
    if shape.choices or set(shape.types) - {"string", "null"} or (isinstance(longest, int) and longest < _UUID_LENGTH):
        return False
    return not pattern or bool(re.search(r"\}\\?-|\\-|-\]|\.[*+]|\\S", str(pattern)))


def _version(api: Api, operation: OperationSpec, parameter: Parameter) -> _Binding | None:
    chooses = f"`{parameter.name}` chooses the API's version"
    if operation.extensions.get("x-version") is not None:
        return "{operation.x-version}", f"{chooses}, which the operation gives as `x-version`."
    shape, own = operation.context.shapes.of(parameter.written_schema), api.spec.version
    is_own = own in shape.choices or (parameter.required and not shape.choices and _DATED_VERSION.fullmatch(own))
    stated = {
        "its only value": shape.choices[0] if len(shape.choices) == 1 else None,
        "its default": shape.keywords.get("default"),
        "the spec's own version": own if is_own else None,
        "its example": shape.keywords.get("example") if parameter.required else None,
    }
    for source, value in stated.items():
        if isinstance(value, str | int) and value != "":
            template = value.replace("{", "{{").replace("}", "}}") if isinstance(value, str) else value
            return template, f"{chooses}, and this is {source}."
    return None
