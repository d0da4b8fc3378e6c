"""The errors that a failed call ends in."""

import math
from collections.abc import Sequence
from typing import Any

from router.exact import exactjson
from router.gateway.call import Call
from router.gateway.judge import Verdict
from router.model.errors import OutcomeUnknown, RateLimited, RouterError, UpstreamFailed

_HINTS = {
    "no_data": "The provider has nothing for these arguments. Check them, or try another operation.",
    "invalid": "The provider refused the arguments. Read its reply, correct them and call again.",
    "unauthorized": "The provider refused the credential. An administrator must check the key and its plan.",
    "unavailable": "Try again later.",
    "too_large": "Ask for less, or have an administrator raise `max_reply_bytes` under [gateway].",
}
_DECLINED = "Nothing was paid. Read the provider's reply for the reason, and do not repeat the call unchanged."


def from_verdict(
    call: Call, operation_id: str, verdict: Verdict, status: int | None, retry_after_s: float | None = None
) -> RouterError:
    facts: dict[str, Any] = {"kind": verdict.outcome, "status": status, "body": verdict.data}
    said = f" It said: {_excerpt(verdict.data)}" if verdict.data else ""
    if verdict.outcome == "unknown":
        return OutcomeUnknown(
            f"{operation_id} may have been applied: {verdict.reason}.{said}",
            hint=f"Do not repeat it before you have checked with the provider. The call's id is {call.id}.",
            **facts,
        )
    if verdict.outcome == "throttled":
        message = f"{operation_id} is throttled by its provider: {verdict.reason}.{said}"
        hint = f"Call again in {retry_after_s:,g} seconds." if retry_after_s else None
        return RateLimited(message, hint=hint, retry_after_s=retry_after_s, **facts)
    hint = _DECLINED if (status, verdict.outcome) == (402, "invalid") else _HINTS[verdict.outcome]
    return UpstreamFailed(f"{operation_id} failed: {verdict.reason}.{said}", hint=hint, **facts)


def from_all(call: Call, errors: Sequence[RouterError]) -> RouterError:
    """For a capability that no provider served. It keeps their code if they agree."""
    if len(errors) == 1:
        return errors[0]
    story = "; ".join(dict.fromkeys(f"{attempt.operation}: {attempt.reason.rstrip('.')}" for attempt in call.attempts))
    message = f"No provider served {call.name}. {story}."
    # What providers said counts for more than why others were passed over.
    limited = _coded(errors, "rate_limited") or _coded(errors, "over_budget")
    telling = [error for error in errors if "kind" in error.details] or limited or errors
    last = min(reversed(telling), key=lambda error: error.details.get("retry_after_s") or math.inf)
    if len({(error.code, error.details.get("kind")) for error in telling}) == 1:
        return type(last)(message, hint=last.hint, **last.details)
    return UpstreamFailed(message, kind="unavailable", status=None, body=None)


def _coded(errors: Sequence[RouterError], code: str) -> list[RouterError]:
    return [error for error in errors if error.code == code]


def _excerpt(data: Any) -> str:
    text = f"{len(data)} bytes" if isinstance(data, bytes) else exactjson.text(data)
    return text if len(text) <= 300 else f"{text[:300]}…"
