"""Opens a GraphQL reply, whose `errors` can make a 200 a failure or a partial result."""

import re
from typing import Any

from router.config.manifest import FailureKind
from router.formats.graphql.schemas import Root, fields_of, object_types
from router.formats.protocol import PARTIAL, Reading
from router.openapi.lenient import as_mapping

_KINDS: dict[str, FailureKind] = {
    "NOT_FOUND": "no_data",
    **dict.fromkeys(("UNAUTHENTICATED", "UNAUTHORIZED", "FORBIDDEN", "PERMISSION_DENIED"), "unauthorized"),
    **dict.fromkeys(("RATE_LIMITED", "THROTTLED", "TOO_MANY_REQUESTS"), "throttled"),
    **dict.fromkeys(("INTERNAL", "INTERNAL_ERROR", "INTERNAL_SERVER_ERROR"), "unavailable"),
    **dict.fromkeys(("UNAVAILABLE", "SERVICE_UNAVAILABLE", "TIMEOUT"), "unavailable"),
}
"""The failure that each customary error code means.

Any other error counts as the caller's own, since otherwise one caller could open the circuit breaker for everyone.
"""
_CODE = re.compile(r"[A-Z][A-Z_]{1,39}")
_MOST_ERRORS = 10


def read(root: Root, status: int, answer: Any, *, writes: bool) -> Reading | None:
    if not (isinstance(answer, dict) and answer.keys() & {"data", "errors"}):
        is_success = 200 <= status < 300
        return Reading(data=answer, failure="unavailable", reason="no GraphQL result") if is_success else None
    data = as_mapping(answer.get("data"))
    value, written = data.get(root.name), answer.get("errors") or []
    errors = [_plain(error) for error in (written if isinstance(written, list) else [written])[:_MOST_ERRORS]]
    if not errors:
        if root.name not in data:
            return Reading(data=None, failure="unavailable", reason=f"no value for `{root.name}`")
        return Reading(data=value)
    if value is not None and not writes and 200 <= status < 300:
        return Reading(data=value, notes=[PARTIAL, *dict.fromkeys(_note(root, error) for error in errors)])
    codes = [error["code"] for error in errors if "code" in error]
    known = [_KINDS[code] for code in codes if code in _KINDS]
    kind: FailureKind = "unavailable" if writes else known[0] if known else "invalid"
    # What did arrive keeps the paths that it has in a result, so that it is masked as one is.
    arrived = {key: item for key, item in as_mapping(value).items() if key != "errors"}
    return Reading(data={"errors": errors} | arrived, failure=kind, reason="GraphQL errors")


def _plain(error: Any) -> dict[str, Any]:
    """Keep an error's message, path and code. Its extensions may hold a stack trace or a record."""
    if not isinstance(error, dict):
        return {"message": error if isinstance(error, str) else ""}
    extensions = as_mapping(error.get("extensions"))
    codes = (extensions.get("code"), extensions.get("errorType"), extensions.get("classification"), error.get("type"))
    code = next((code for code in codes if isinstance(code, str) and _CODE.fullmatch(code)), None)
    path = (
        [step for step in error["path"] if isinstance(step, str | int)] if isinstance(error.get("path"), list) else []
    )
    message = error["message"] if isinstance(error.get("message"), str) else ""
    return {"message": message} | ({"path": path} if path else {}) | ({"code": code} if code else {})


def _note(root: Root, error: dict[str, Any]) -> str:
    """Say where an error lies. Only names from the schema are used, since notes are kept in the audit record."""
    types, steps = [root.field.type], []
    for step in error.get("path", [])[1:]:
        if isinstance(step, str):
            holders = [one for type_ in types for one in object_types(root.schema, type_)]
            types = list({found.type for one in holders if (found := fields_of(root.schema, one).get(step))})
            if not types:
                break
            steps.append(step)
    code = f" ({error['code']})" if "code" in error else ""
    if not steps:
        return f"The provider reported an error{code}."
    return f"The provider reported an error{code} at `{'.'.join(steps)}`, so a null there is not the real value."
