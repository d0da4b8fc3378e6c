"""The errors that a failed call ends in."""

import math
from collections.abc import Sequence
from typing import Any

from router.exact import exactjson
from router.gateway.call import Call
from router.gateway.replies import ReplyContent
from router.model.errors import OutcomeUnknown, RateLimited, RouterError, UpstreamFailed

_HINTS = {
    "no_data": "The reply lacks what was asked for. Read it and check the arguments, or try another operation.",
    "invalid": "The provider refused the arguments. Read its reply, correct them and call again.",
    "unauthorized": "The provider refused the credential. An administrator must check the key and its plan.",
    "unavailable": "Try again later.",
    "too_large": "Ask for less, or have an administrator raise `max_reply_bytes` under [gateway].",
}
_DECLINED = "Nothing was paid. Read the provider's reply for the reason, and do not repeat the call unchanged."


def for_attempt(
    call: Call,
    operation_id: str,
    kind: str,
    reason: str,
    reply: ReplyContent | None = None,
    retry_after_s: float | None = None,
) -> RouterError:
    """Return the error for one request that failed in this way."""
    status, body = (reply.status, reply.data) if reply else (None, None)
    details: dict[str, Any] = {"kind": kind, "status": status, "body": body}
    quote = f" It said: {excerpt(body)}" if body else ""
    if kind == "unknown":
        return OutcomeUnknown(
            f"{operation_id} may have been applied: {reason}.{quote}",
            hint=f"Do not repeat it before you have checked with the provider. The call's id is {call.id}.",
            **details,
        )
    if kind == "throttled":
        message = f"{operation_id} is throttled by its provider: {reason}.{quote}"
        hint = f"Call again in {retry_after_s:,g} seconds." if retry_after_s else None
        return RateLimited(message, hint=hint, retry_after_s=retry_after_s, **details)
    hint = _DECLINED if (status, kind) == (402, "invalid") else _HINTS[kind]
    return UpstreamFailed(f"{operation_id} failed: {reason}.{quote}", hint=hint, **details)


def for_all_providers(call: Call, errors: Sequence[RouterError]) -> RouterError:
    """Return the error for a call that no provider served. It keeps the providers' code if they agree."""
    if len(errors) == 1:
        return errors[0]
    reasons = (f"{attempt.operation}: {attempt.reason.rstrip('.')}" for attempt in call.history.attempts)
    message = f"No provider served {call.name}. {'; '.join(dict.fromkeys(reasons))}."
    # What providers said counts for more than why others were passed over.
    limited = _with_code(errors, "rate_limited") or _with_code(errors, "over_budget")
    relevant = [error for error in errors if "kind" in error.details] or limited or errors
    last = min(reversed(relevant), key=lambda error: error.details.get("retry_after_s") or math.inf)
    if len({(error.code, error.details.get("kind")) for error in relevant}) == 1:
        return type(last)(message, hint=last.hint, **last.details)
    return UpstreamFailed(message, kind="unavailable", status=None, body=None)


def _with_code(errors: Sequence[RouterError], code: str) -> list[RouterError]:
    return [error for error in errors if error.code == code]


def excerpt(data: Any) -> str:
    """Return the start of a reply, as an error's message quotes it."""
    text = f"{len(data)} bytes" if isinstance(data, bytes) else exactjson.text(data)
    return text if len(text) <= 300 else f"{text[:300]}…"
