"""The story of one call: gathering its records (find, approval, resumption, repeats) and putting them in words."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import chain
from operator import attrgetter
from typing import Any

from router.audit import Record
from router.audit.archive.reader import ArchiveReader
from router.audit.records import DAMAGED
from router.compliance import administration
from router.compliance.administration import because
from router.controls import approvals
from router.model.compliance import Chapter, Story
from router.model.errors import NotFound
from router.store.database import Database

_RECONCILE_MARGIN = timedelta(minutes=1)
_FIND_LOOKBACK = timedelta(hours=1)
_IN_ORDER = attrgetter("at", "id")


def tell(records: Sequence[Record]) -> Story:
    """Put the records of one call into sentences."""
    fallbacks = dict(_fallbacks(records))
    named = [record for record in records if record.kind == "workflow"] or records
    return Story(
        run_id=next((record.run_id for record in records if record.run_id), None),
        agent=records[0].agent,
        user=records[0].user,
        operation=next((record.operation for record in reversed(named) if record.operation), None),
        result=result_of(records),
        call_ids=tuple(dict.fromkeys(record.call_id for record in records if record.call_id)),
        chapters=tuple(
            Chapter(
                at=record.at,
                kind=record.kind,
                sentences=tuple(sentences(record)),
                record_id=record.id,
                call_id=record.call_id,
                operation=record.operation,
                outcome=record.outcome,
                instead_of=fallbacks.get(record.id),
                personal=getattr(record, "personal", None),
                erased=getattr(record, "erased", False),
            )
            for record in records
        ),
    )


def sentences(record: Record) -> Iterator[str]:
    """Put one record into sentences. The first says who did what."""
    narrate = _NARRATORS.get(record.kind, administration.any_record)
    return (f"{sentence.rstrip('.')}." for sentence in narrate(record))


def _fallbacks(records: Sequence[Record]) -> Iterator[tuple[str, str]]:
    tried: dict[str | None, str | None] = {}
    for intent in (record for record in records if record.kind == "intent"):
        if (previous := tried.get(intent.call_id)) and previous != intent.operation:
            yield intent.id, previous
        tried[intent.call_id] = intent.operation


def result_of(records: Sequence[Record]) -> str:
    """Summarise how the call ended, or for a gathered list how each issuer's part did."""
    if any(record.kind == DAMAGED for record in records):
        return "not known: a record failed verification"
    if turns := [record for record in records if record.kind == "workflow"]:
        return _workflow_result(turns[-1])
    if parts := next((record.details["parts"] for record in records if "parts" in record.details), None):
        own = {issuer: [record for record in records if record.call_id == part] for issuer, part in parts.items()}
        return "; ".join(f"{issuer}: {_own_result(found)}" for issuer, found in own.items() if found)
    return _own_result(records)


def _own_result(records: Sequence[Record]) -> str:
    """Summarise one call. What happened at the provider takes precedence over a later refusal."""
    if reconciled := [record for record in records if record.kind == "reconcile"]:
        return f"{reconciled[-1].outcome}, as reconciled"
    outcomes = {(record.call_id, record.attempt): record for record in records if record.kind == "outcome"}
    ends = [outcomes.get((record.call_id, record.attempt)) for record in records if record.kind == "intent"]
    if ends and ends[-1] and ends[-1].outcome == "ok":
        return f"ok, HTTP {ends[-1].status}"
    if any(end is None or end.outcome == "unknown" for end in ends):
        return "unknown: a request may have reached the provider, and it is not reconciled"
    if sent := [end for end in ends if end and end.details.get("sent")]:
        return f"{sent[-1].outcome}" + (f", HTTP {sent[-1].status}" if sent[-1].status else "")
    last = records[-1]
    if last.kind == "approval" and last.outcome in ("denied", "partly_approved"):
        return "approval_required; nothing was sent"
    return f"{last.outcome or last.kind}" + ("; nothing was sent" if last.call_id else "")


def _workflow_result(turn: Record) -> str:
    if turn.outcome in ("ok", "cancelled"):
        return str(turn.outcome)
    why = "" if turn.outcome == "running" else f": {turn.outcome}"
    return f"{turn.details['state']} at the step {turn.details['step']}{why}"


def approvers_of(intent: Record) -> str:
    """Name the people whose approval a request used."""
    return " and ".join(intent.details.get("approvers") or [str(intent.details.get("approved_by"))])


def _who(record: Record) -> str:
    roles = ", ".join(record.details.get("roles", ()))
    return f"{record.agent}{f' (roles: {roles})' if roles else ''}{f' for {record.user}' if record.user else ''}"


def _find(record: Record) -> Iterator[str]:
    details = record.details
    offered = ", ".join(details.get("candidates", ())) or "nothing"
    yield f"{_who(record)} searched revision {record.revision} and was offered {offered}"
    for candidate, others in details.get("alternatives", {}).items():
        yield f"In place of {candidate} it could take {', '.join(others)}"
    if not details.get("confident", True):
        yield "The router was not confident of a fit"
    if record.run_id is None:
        yield "It has no run id, so only its time ties it to a call"


def _decision_details(record: Record) -> Iterator[str]:
    if record.kind != "workflow" and (step := record.details.get("step")):
        yield f"It is the step {step} of the workflow run {record.details['workflow_run']}"
    if parts := record.details.get("parts"):
        yield f"It is one of the calls that gathered a list from {', '.join(parts)}"
    if issuer := record.details.get("issuer"):
        yield f"Only the issuer {issuer} could serve it"
    context = record.details.get("context", {})
    if "apis" in context:
        classified = f", classified as {', '.join(context['classifications'])}" if context["classifications"] else ""
        yield f"Its run had read from {', '.join(context['apis']) or 'no API'}{classified}"
    if carries := context.get("carries"):
        yield f"Its request carried personal values: {', '.join(carries)}"
    decisions = record.details.get("decisions", {})
    for operation, decision in decisions.items():
        yield f"Policy at revision {record.revision} on {operation}: {decision['verdict']}, since {decision['reason']}"
    for provider in record.details.get("passed_over", ()):
        is_denied = decisions.get(provider["operation"], {}).get("verdict") == "denied"
        if not is_denied and provider["outcome"] not in ("approval_required", "confirmation_required"):
            yield f"{provider['operation']} was passed over: {provider.get('reason') or provider['outcome']}"


def _intent(record: Record) -> Iterator[str]:
    details = record.details
    if record.attempt == 1:
        yield f"{_who(record)} called {details.get('requested')}"
    if details.get("first"):
        yield f"It sends the request of call {details['first']} again, under the same idempotency key"
    yield from _decision_details(record)
    if details.get("approval"):
        yield f"It rests on approval {details['approval']}, given by {approvers_of(record)}"
    version = f"version {record.version}{', deprecated' if details.get('deprecated') else ''}"
    cost = f", at {details['cost']}" if details.get("cost") else ""
    yield f"Request {record.attempt} is for {record.operation} ({version}) on {details.get('server')}{cost}"
    yield f"Why this one: {details.get('why')}"


def _outcome(record: Record) -> Iterator[str]:
    details, took = record.details, f" in {record.latency_ms:g} ms" if record.latency_ms else ""
    yield f"Request {record.attempt} ended as {record.outcome}{took}: {details.get('reason')}"
    if not details.get("sent"):
        yield "The request was not sent"
    if digest := details.get("reply_sha256"):
        yield f"The reply's SHA-256 is {digest}"
    yield from details.get("notes", ())


def _refusal(record: Record) -> Iterator[str]:
    yield f"{_who(record)} asked for {record.details.get('requested') or 'a name that the catalog does not have'}"
    yield from _decision_details(record)
    if record.outcome == "approval_required" and record.details.get("approval"):
        held = f", since {record.details['held']}" if record.details.get("held") else ""
        yield f"The call stopped to wait for approval {record.details['approval']}{held}"
    elif record.outcome == "confirmation_required":
        yield f"The call stopped to wait for the user's confirmation {record.details.get('confirmation')}"
    else:
        yield f"The router refused: {record.outcome}"


def _confirmation(record: Record) -> Iterator[str]:
    if record.outcome in ("confirmed", "rejected"):
        user = f"its user {record.user}" if record.user else "its user"
        yield f"{record.agent} reported that {user} {record.outcome} it"
    else:
        yield f"{_who(record)} gave a verdict on a confirmation, and was refused: {record.outcome}"


def _approval(record: Record) -> Iterator[str]:
    if refused := record.details.get("refused"):
        yield f"The router refused a decision: {refused}"
    elif record.outcome == "denied":
        yield f"{record.actor} tried to approve a call made by or for them, and was refused"
    else:
        yield f"{record.actor} {'rejected' if record.outcome == 'rejected' else 'approved'} it{because(record)}"
        if "shown" in record.details:
            yield f"They had {'' if record.details['shown'] else 'not '}been shown the arguments"
    if needed := record.details.get("still_needed"):
        yield f"It needed {needed} more"
    if earlier := record.details.get("rejected_before"):
        yield f"A call like it had been rejected before, in {', '.join(earlier)}"


def _reconcile(record: Record) -> Iterator[str]:
    by = f"A repeat, call {record.details['by_call']}," if record.details.get("by_call") else record.actor
    yield f"{by or 'An operator'} settled it as {record.outcome}{because(record)}"


def _repeat(record: Record) -> Iterator[str]:
    yield f"{_who(record)} repeated its idempotency key and got the result of call {record.details.get('first')}"


def _workflow(record: Record) -> Iterator[str]:
    workflow = f"the workflow {record.operation} (version {record.version})"
    if record.outcome == "cancelled" and "state" not in record.details:
        yield f"{record.actor or _who(record)} cancelled the run of {workflow}"
    elif record.outcome == "running":
        yield f"The run of {workflow} was saved before its step {record.details['step']}"
    else:
        yield f"{_who(record)} ran {workflow}: {_workflow_result(record)}"
        yield from _decision_details(record)


def _ask_or_answer(record: Record) -> Iterator[str]:
    if record.details.get("tool") != "run_code":
        ending = "answered" if record.outcome == "ok" else f"gave no answer: {record.outcome}"
        yield f"{_who(record)} {'was asked a question' if record.kind == 'ask' else ending}"
        yield from administration.details_of(record)
    elif record.kind == "ask":
        yield f"{_who(record)} sent Python over MCP, and the router ran it in the sandbox"
    elif record.outcome != "ok":
        yield f"The code of {_who(record)} failed: {record.outcome}"
    else:
        waits = ", and left a call waiting for approval" if record.details.get("status") == "needs_approval" else ""
        yield f"The code of {_who(record)} ran to its end{waits}"


_NARRATORS = {
    **administration.NARRATORS,
    "ask": _ask_or_answer,
    "answer": _ask_or_answer,
    "find": _find,
    "intent": _intent,
    "outcome": _outcome,
    "refusal": _refusal,
    "approval": _approval,
    "confirmation": _confirmation,
    "reconcile": _reconcile,
    "repeat": _repeat,
    "workflow": _workflow,
}


def _asks_approval(record: Record) -> bool:
    return (record.kind, record.outcome) == ("refusal", "approval_required") and "approval" in record.details


def offered_by(find: Record) -> list[str]:
    """Return a find's candidates, each followed by the alternatives that were folded into it."""
    folded = find.details.get("alternatives", {})
    return [name for candidate in find.details["candidates"] for name in (candidate, *folded.get(candidate, ()))]


@dataclass(frozen=True)
class CallHistory:
    """Collects the audit records that belong to one call."""

    audit: ArchiveReader
    database: Database

    def of(self, name: str) -> list[Record]:
        """Return the records in order, given the id of a call, a record or an approval. Raises NotFound."""
        start = self._start(name)
        if start.call_id is None:
            return [start]
        calls: dict[str, list[Record]] = {}
        waiting, followed = [start.call_id], set[str]()
        while waiting:
            if (call_id := waiting.pop()) not in calls:
                calls[call_id] = list(self.audit.records(call_id=call_id))
                waiting += self._repeats(calls[call_id])
                waiting += [other for record in calls[call_id] for other in self._linked(record, followed)]
        records = list(heapq.merge(*calls.values(), key=_IN_ORDER))
        find = self._find(records)
        return [find, *records] if find else records

    def with_verdicts(self, records: Sequence[Record]) -> list[Record]:
        """Add people's decisions on the approvals that these records asked for. A decision carries no run id."""
        asked = {record.details["approval"]: record.call_id for record in records if _asks_approval(record)}
        verdicts = {
            verdict.id: verdict
            for approval_id, call_id in asked.items()
            for verdict in self.audit.records(call_id=self._first_call(approval_id) or call_id, kind="approval")
        }
        in_order = sorted(verdicts.values(), key=_IN_ORDER)
        return list(heapq.merge(records, in_order, key=_IN_ORDER))

    def with_expiry(self, chapters: Sequence[Chapter], records: Sequence[Record], now: datetime) -> tuple[Chapter, ...]:
        """Say where an approval has lapsed, since that leaves no record and its call would seem still to wait."""
        asked = {record.id: record.details["approval"] for record in records if _asks_approval(record)}

        def noted(chapter: Chapter) -> Chapter:
            row = self._approval_row(asked[chapter.record_id]) if chapter.record_id in asked else None
            if row is None or (approval := approvals.approval_of(row, now)).state != "expired":
                return chapter
            lapse = f"That approval expired unused at {approval.expires_at:%F %T} UTC."
            return replace(chapter, sentences=(*chapter.sentences, lapse))

        return tuple(map(noted, chapters))

    def _start(self, name: str) -> Record:
        if isinstance(name, str) and name.isprintable():
            found = next(self.audit.records(call_id=name), None) or next(self.audit.records(record_id=name), None)
            if found := found or self._approval_request(name):
                return found
        raise NotFound(f"No call, record or approval has the id {name!r}.", hint="Copy one from `router audit list`.")

    def _first_call(self, approval_id: str) -> str | None:
        row = self._approval_row(approval_id)
        return row.call_id if row else None

    def _approval_row(self, approval_id: str) -> Any:
        try:
            with self.database.read() as connection:
                return approvals.row_of(connection, approval_id)
        except NotFound:
            return None

    def _approval_request(self, approval_id: str) -> Record | None:
        asked = self.audit.records(kind="refusal", outcome="approval_required", call_id=self._first_call(approval_id))
        return next((record for record in asked if record.details.get("approval") == approval_id), None)

    def _linked(self, record: Record, followed: set[str]) -> Iterator[str]:
        """Yield the calls that a record refers to, or that share its confirmation or approval."""
        yield from (record.details[name] for name in ("first", "by_call", "workflow_run") if record.details.get(name))
        yield from record.details.get("steps", ()) if record.kind == "workflow" else ()
        yield from record.details.get("parts", {}).values()
        if (confirmation_id := record.details.get("confirmation")) and confirmation_id not in followed:
            followed.add(confirmation_id)
            of_run = self.audit.records(kind=("intent", "refusal"), run_id=record.run_id, api=record.api)
            yield from (
                other.call_id
                for other in of_run
                if other.call_id and other.details.get("confirmation") == confirmation_id
            )
        approval_id = record.details.get("approval")
        if approval_id and approval_id not in followed and (asking := self._approval_request(approval_id)):
            followed.add(approval_id)
            # What release 0.1.0 recorded as an agent with no user may have been resumed by that user.
            callers: list[dict[str, Any]] = [{"agent": asking.agent, "user": asking.user}]
            callers += [] if asking.user else [{"user": asking.agent}]
            later = chain.from_iterable(
                self.audit.records(kind=("intent", "refusal", "workflow"), api=asking.api, since=asking.at, **caller)
                for caller in callers
            )
            yield from (
                other.call_id for other in later if other.call_id and other.details.get("approval") == approval_id
            )

    def _repeats(self, call: list[Record]) -> Iterator[str]:
        """Yield the calls that sent this one's write again because its outcome was unknown."""
        intents = [record for record in call if record.kind == "intent" and "first" not in record.details]
        known = [record for record in call if record.kind == "outcome" and record.outcome != "unknown"]
        if len(known) < len(intents) and (first := intents[0]).details.get("effect") == "write":
            until = next((record.at + _RECONCILE_MARGIN for record in call if record.kind == "reconcile"), None)
            later = self.audit.records(kind="intent", user=first.user, api=first.api, since=first.at, until=until)
            yield from (
                other.call_id for other in later if other.call_id and other.details.get("first") == first.call_id
            )

    def _find(self, records: list[Record]) -> Record | None:
        """Return the latest earlier find that offered the operation to the same agent and user in the same run."""
        first = records[0]
        considered = {record.operation for record in records}
        considered |= {offer["operation"] for offer in first.details.get("offers", ())}
        finds = self.audit.records(
            kind="find",
            agent=first.agent,
            user=first.user,
            run_id=first.run_id,
            since=None if first.run_id else first.at - _FIND_LOOKBACK,
            before=first.id,
            newest_first=True,
        )
        same = (find for find in finds if (find.kind, find.user, find.run_id) == ("find", first.user, first.run_id))
        return next((find for find in same if considered.intersection(offered_by(find))), None)
