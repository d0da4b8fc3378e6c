"""What agents asked for and nothing served: the gaps in the catalog, or in what policy shows of it."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta
from itertools import islice
from typing import Any

from router.audit import AuditLog, Record
from router.compliance.listing import Revealer
from router.compliance.periods import Span
from router.compliance.story import offered_by
from router.model.estate import UnservedRequest

MOST = 1000
_FOLLOWED_WITHIN = timedelta(minutes=15)
_FOLLOWING_CALLS = 200
_LONGEST_TEXT = 300
_KINDS: dict[str, Any] = {"find": "find", "plan": "plan", "refusal": "call", "ask": "ask"}
_WANTED_KEY = {"find": "intent", "plan": "want", "refusal": "requested", "ask": "question"}


def requests(audit: AuditLog, span: Span, revealer: Revealer | None) -> tuple[list[UnservedRequest], bool]:
    """Group the newest unserved requests, the commonest first, and say whether older ones were left out."""
    found = list(islice(_unserved(audit, span), MOST + 1))
    groups: dict[tuple[str, str, str], list[tuple[Record, str | None]]] = defaultdict(list)
    for record in revealer.reveal(found[:MOST]) if revealer else found[:MOST]:
        wanted = _wanted(record)
        groups[record.kind, record.agent or "", (wanted or "").casefold()].append((record, wanted))
    grouped = [
        UnservedRequest(
            kind=_KINDS[kind], agent=agent, wanted=same[0][1], count=len(same), last=same[0][0].at, record=same[0][0].id
        )
        for (kind, agent, _), same in groups.items()
    ]
    return sorted(grouped, key=lambda request: -request.count), len(found) > MOST


def _unserved(audit: AuditLog, span: Span) -> Iterator[Record]:
    """Yield the record of each unserved request, newest first."""
    kinds = ("find", "plan", "refusal", "answer")
    for record in audit.records(kind=kinds, since=span.since, until=span.until, newest_first=True):
        if record.kind == "find":
            if not (
                record.details.get("confident") or record.details.get("evaluation") or _led_to_a_call(audit, record)
            ):
                yield record
        elif record.kind == "answer":
            if record.run_id and (record.outcome == "no_plan" or record.details.get("status") == "declined"):
                yield from audit.records(kind="ask", run_id=record.run_id, before=record.id, last=1)
        elif record.outcome in ("no_plan", "unknown_operation"):
            yield record


def _led_to_a_call(audit: AuditLog, find: Record) -> bool:
    """A find that was not confident has still served, if its caller went on to use something that it offered."""
    if not (offered := set(offered_by(find))):
        return False
    calls = audit.records(
        kind=("intent", "workflow"),
        agent=find.agent,
        user=find.user,
        run_id=find.run_id,
        after=find.id,
        until=find.at + _FOLLOWED_WITHIN,
        limit=_FOLLOWING_CALLS,
    )
    return any(call.operation in offered for call in calls)


def _wanted(record: Record) -> str | None:
    wanted = (getattr(record, "personal", None) or {}).get(_WANTED_KEY[record.kind])
    if wanted is None:
        return None
    text = "; ".join(map(str, wanted)) if isinstance(wanted, list | tuple) else str(wanted)
    return " ".join(text.split())[:_LONGEST_TEXT]
