"""The result of a call that succeeded."""

from collections.abc import Sequence
from dataclasses import replace

from router.catalog import Entry
from router.catalog.issuers import issuer_of
from router.exact import paths
from router.formats import PARTIAL
from router.gateway import gathering
from router.gateway.call import Call
from router.gateway.outcomes import Done
from router.gateway.replies import structured
from router.model.results import CallResult


def result_of(call: Call, entry: Entry, done: Done, notes: Sequence[str]) -> CallResult:
    return CallResult(
        status=done.status,
        data=gathering.with_issuer(call, issuer_of(entry), done.data),
        operation=entry.operation.id,
        attempts=tuple(call.history.attempts),
        audit_id=call.id,
        media_type=done.headers.get("content-type", "").partition(";")[0].strip().lower() or None,
        headers=done.headers,
        complete=done.unread is None and PARTIAL not in notes,
        effect=entry.operation.effect,
        notes=tuple(dict.fromkeys(filter(None, [_deprecation_note(call, entry), *notes, done.unread]))),
    )


def _deprecation_note(call: Call, entry: Entry) -> str | None:
    if not (entry.operation.deprecated or entry.config.sunset):
        return None
    ends = f", and ends after {entry.config.sunset}" if entry.config.sunset else ""
    successor = call.access.successor(entry)
    return f"{entry.operation.id} is deprecated{ends}." + (f" Its successor is {successor}." if successor else "")


def selected(result: CallResult, expression: str | None) -> CallResult:
    if not expression:
        return result
    try:
        return replace(result, data=paths.search(expression, structured(result.data)))
    except ValueError as error:
        # The call was made, so its reply must not be lost.
        return replace(result, notes=(*result.notes, f"This is the whole reply, since {error}."))
