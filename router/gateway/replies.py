"""Reading a provider's reply.

`read_reply` is the one step by which a reply's content leaves the gateway. A result and its headers, an error's `body`
and `partial`, a stored result and the audit's fields are all made from what it returns.
"""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from router.catalog import Entry
from router.config.manifest import FailureRule
from router.controls.announcements import header_date
from router.credentials.scrubbing import Scrubber
from router.exact import exactjson, paths
from router.formats import format_of
from router.model.clock import SECOND, from_micros
from router.openapi import decode_reply
from router.openapi.reply import whole_events
from router.transport import HttpReply

_SUNSET_NOTE = re.compile(
    r"This operation's sunset (?:is|was) on ([\d-]+)\.|The provider .* sunset, with no readable date\."
)

_KIND_BY_STATUS = {
    401: "unauthorized",
    402: "unauthorized",
    403: "unauthorized",
    404: "no_data",
    408: "unavailable",
    410: "no_data",
    429: "throttled",
}
_STRUCTURED_DATE = re.compile(r"@(-?[0-9]{1,15})")


@dataclass(frozen=True, kw_only=True)
class ReplyContent:
    """What a provider answered, with the request's secrets scrubbed from it."""

    kind: str
    """`ok`, a manifest's kind of failure, `redirected`, or for a write `unknown`."""
    reason: str
    status: int
    data: Any
    headers: Mapping[str, str]
    notes: list[str]
    redirect_body: Any = None
    """Kept out of `data`, and so out of messages, since it may repeat a location that holds a token."""


def read_reply(reply: HttpReply, entry: Entry, scrubber: Scrubber, now: datetime) -> ReplyContent:
    """Decode a reply, tell success from failure, and scrub it. The manifest's rules count before the status."""
    content_type = reply.headers.get("content-type")
    writes = entry.operation.effect == "write"
    if reply.cut_short:
        reply = replace(reply, body=whole_events(content_type or "", reply.body))
    is_readable = True
    try:
        data = decode_reply(content_type, reply.body)
    except ValueError:
        data = reply.body.decode(errors="replace")
        is_readable = False
    rule = next((rule for rule in entry.config.failures if _applies(rule, reply, structured(data))), None)
    kind, reason = _classify(reply.status, rule, is_readable=is_readable, writes=writes)
    reading = format_of(entry.spec).read_reply(entry.spec, reply, data, writes=writes)
    if reading:
        data = reading.data
        if reading.failure and kind == "ok":
            is_unknown = reading.failure == "unavailable" and writes
            kind, reason = "unknown" if is_unknown else reading.failure, f"{reason} with {reading.reason}"
    notes = lifecycle_notes(reply.headers, now)
    if kind == "unknown" and rule is None and _says_see_other(reply, entry):
        kind, reason = "ok", "HTTP 303"
        notes.append("The write was made. The `location` header says where its result is.")
    elif kind == "ok" and reply.cut_short and writes:
        # The event that says how the write ended may be among those that were not read.
        kind, reason = "unknown", f"{reason} with a stream that was not read to its end, since {reply.cut_short}"
    if scrubber.may_be_in(reply.body):
        data = scrubber.scrub(data)
    if kind == "ok":
        notes += reading.notes if reading else entry.spec.drift(reply.status, content_type, data)
    headers = {name: value for name, value in reply.headers.items() if name != "set-cookie"}
    return ReplyContent(
        kind=kind,
        reason=reason,
        status=reply.status,
        data=None if kind == "redirected" else data,
        redirect_body=data if kind == "redirected" else None,
        headers={scrubber.scrub(name): scrubber.scrub(value) for name, value in headers.items()},
        notes=scrubber.scrub(notes),
    )


def structured(data: Any) -> Any:
    """Parse text that holds a JSON object or array, so that rules and mappings can read it whatever its media type."""
    if isinstance(data, str | bytes) and data.lstrip()[:1] in ("{", "[", b"{", b"["):
        with suppress(ValueError):
            return exactjson.loads(data)
    return data


def announced_sunsets(notes: Iterable[str]) -> list[str | None]:
    """Return the date of the sunset that `lifecycle_notes` noted, if it did. It is None if it was not readable."""
    return [found[1] for note in notes if (found := _SUNSET_NOTE.fullmatch(note))]


def lifecycle_notes(headers: Mapping[str, str], now: datetime) -> list[str]:
    """Return a sentence each for `Deprecation` and `Sunset`. They go into the audit record, so no header is quoted."""
    notes = []
    deprecation = headers.get("deprecation", "").strip().lower()
    if deprecation not in ("", "false", "?0"):
        if (since := _date(headers["deprecation"])) is None:
            notes.append("The provider has deprecated this operation.")
        else:
            verb = "will deprecate" if since > now else "deprecated"
            notes.append(f"The provider {verb} this operation on {since.date()}.")
    if "sunset" in headers:
        if (end := _date(headers["sunset"])) is None:
            notes.append("The provider has announced this operation's sunset, with no readable date.")
        else:
            notes.append(f"This operation's sunset {'is' if end > now else 'was'} on {end.date()}.")
    return notes


def _classify(status: int, rule: FailureRule | None, *, is_readable: bool, writes: bool) -> tuple[str, str]:
    """Return the kind of a reply, and the reason in words."""
    broken = "unknown" if writes else "unavailable"
    if rule:
        kind = broken if rule.kind == "unavailable" else rule.kind
        return kind, f"HTTP {status}, which the manifest reads as {rule.kind}"
    if 200 <= status < 300 or (status == 304 and not writes):
        return ("ok", f"HTTP {status}") if is_readable else (broken, f"HTTP {status} with malformed JSON")
    if status == 402 and writes:
        # To a read it means that the key's plan lacks the endpoint. To a payment it means that the card was declined.
        return "invalid", "HTTP 402, so the provider declined it"
    if 400 <= status < 500:
        return _KIND_BY_STATUS.get(status, "invalid"), f"HTTP {status}"
    if 300 <= status < 400 and not writes:
        return "redirected", f"HTTP {status}"
    if status >= 500:
        return broken, f"HTTP {status}"
    return broken, f"HTTP {status}, a redirect that is not followed"


def _says_see_other(reply: HttpReply, entry: Entry) -> bool:
    """Only a declared 303 is a success. Any other may come from a proxy that wants a sign-in."""
    return reply.status == 303 and bool(reply.headers.get("location")) and entry.spec.declares(303)


def _applies(rule: FailureRule, reply: HttpReply, data: Any) -> bool:
    if rule.status and reply.status not in rule.status:
        return False
    if rule.text and rule.text.casefold() not in reply.body.decode(errors="replace").casefold():
        return False
    try:
        return rule.when is None or paths.is_true(paths.search(rule.when, data))
    except ValueError:
        return False


def _date(text: str) -> datetime | None:
    if match := _STRUCTURED_DATE.match(text.strip()):
        with suppress(OverflowError):
            return from_micros(int(match[1]) * SECOND)
    return header_date(text.strip().removeprefix("date="))
