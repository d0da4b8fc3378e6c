"""Whether a reply is a success, and if not, which kind of failure."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from router.config.manifest import Failure, OperationConfig
from router.credentials.scrubbing import Scrubber
from router.exact import exactjson, paths
from router.openapi import decode_reply
from router.transport import HttpReply

_BY_STATUS = {
    401: "unauthorized",
    402: "unauthorized",
    403: "unauthorized",
    404: "no_data",
    408: "unavailable",
}
_BY_STATUS |= {410: "no_data", 429: "throttled"}


@dataclass(frozen=True)
class Verdict:
    outcome: str
    """`ok`, a manifest's kind of failure, `redirected`, `too_large`, or a write's `unknown`."""
    reason: str
    data: Any = None


def judge(reply: HttpReply, terms: OperationConfig, scrubber: Scrubber, *, write: bool) -> Verdict:
    """The manifest's rules come first, then the status. The data is scrubbed of secrets."""
    status, readable = reply.status, True
    try:
        data = decode_reply(reply.headers.get("content-type"), reply.body)
    except ValueError:
        data, readable = reply.body.decode(errors="replace"), False
    rule = next((rule for rule in terms.failures if _applies(rule, reply, structured(data))), None)
    if scrubber.may_be_in(reply.body):
        data = scrubber.scrub(data)

    if rule:
        outcome, reason = rule.kind, f"HTTP {status}, which the manifest reads as {rule.kind}"
        return Verdict("unknown" if write and outcome == "unavailable" else outcome, reason, data)
    if 200 <= status < 300 or (status == 304 and not write):
        if readable:
            return Verdict("ok", f"HTTP {status}", data)
        return Verdict("unknown" if write else "unavailable", f"HTTP {status} with malformed JSON", data)
    if status == 402 and write:
        # To a read it means that the key's plan lacks the endpoint. To a payment, that the card was declined.
        return Verdict("invalid", "HTTP 402, so the provider declined it", data)
    if 400 <= status < 500:
        return Verdict(_BY_STATUS.get(status, "invalid"), f"HTTP {status}", data)
    if 300 <= status < 400 and not write:
        return Verdict("redirected", f"HTTP {status}")
    reason = f"HTTP {status}" if status >= 500 else f"HTTP {status}, a redirect that is not followed"
    return Verdict("unknown" if write else "unavailable", reason, data)


def structured(data: Any) -> Any:
    """For rules and mappings, a JSON object or array counts as such whatever its label."""
    if isinstance(data, str | bytes) and data.lstrip()[:1] in ("{", "[", b"{", b"["):
        with suppress(ValueError):
            return exactjson.loads(data)
    return data


def _applies(rule: Failure, reply: HttpReply, data: Any) -> bool:
    if rule.status and reply.status not in rule.status:
        return False
    if rule.text and rule.text.casefold() not in reply.body.decode(errors="replace").casefold():
        return False
    try:
        return rule.when is None or paths.is_true(paths.search(rule.when, data))
    except ValueError:
        return False
