"""Gathering the records of one call: its find, its approval, its resumption and its repeats."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from itertools import chain

from router.audit import AuditLog, Record
from router.controls import approvals
from router.model.errors import NotFound
from router.store.database import Database

_A_MOMENT = timedelta(minutes=1)
_WITHOUT_A_RUN = timedelta(hours=1)


def offered_by(find: Record) -> list[str]:
    """Its candidates, each followed by the alternatives that were folded into it."""
    folded = find.details.get("alternatives", {})
    return [name for candidate in find.details["candidates"] for name in (candidate, *folded.get(candidate, ()))]


@dataclass(frozen=True)
class Threads:
    audit: AuditLog
    database: Database

    def of(self, name: str) -> list[Record]:
        """In order, for the id of a call, a record or an approval. Raises NotFound."""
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
        records = list(heapq.merge(*calls.values(), key=lambda record: (record.at, record.id)))
        find = self._find(records)
        return [find, *records] if find else records

    def _start(self, name: str) -> Record:
        if isinstance(name, str) and name.isprintable():
            found = next(self.audit.records(call_id=name), None) or next(self.audit.records(record_id=name), None)
            if found := found or self._asking(name):
                return found
        raise NotFound(f"No call, record or approval has the id {name!r}.", hint="Copy one from `router audit list`.")

    def _asking(self, approval_id: str) -> Record | None:
        try:
            with self.database.read() as connection:
                call_id = approvals.row_of(connection, approval_id).call_id
        except NotFound:
            call_id = None
        asked = self.audit.records(kind="refusal", outcome="approval_required", call_id=call_id)
        return next((one for one in asked if one.details.get("approval") == approval_id), None)

    def _linked(self, record: Record, followed: set[str]) -> Iterator[str]:
        yield from (record.details[name] for name in ("first", "by_call") if record.details.get(name))
        approval_id = record.details.get("approval")
        if approval_id and approval_id not in followed and (asking := self._asking(approval_id)):
            followed.add(approval_id)
            # What release 0.1.0 recorded as an agent with no user may have been resumed by that user.
            callers = [{"agent": asking.agent, "user": asking.user}, *([] if asking.user else [{"user": asking.agent}])]
            later = chain.from_iterable(
                self.audit.records(kind=("intent", "refusal"), api=asking.api, since=asking.at, **caller)  # type: ignore[arg-type]
                for caller in callers
            )
            yield from (one.call_id for one in later if one.call_id and one.details.get("approval") == approval_id)

    def _repeats(self, call: list[Record]) -> Iterator[str]:
        """Yield the calls that sent this one's write again because its outcome was unknown."""
        intents = [record for record in call if record.kind == "intent" and "first" not in record.details]
        known = [record for record in call if record.kind == "outcome" and record.outcome != "unknown"]
        if len(known) < len(intents) and (first := intents[0]).details.get("effect") == "write":
            until = next((record.at + _A_MOMENT for record in call if record.kind == "reconcile"), None)
            later = self.audit.records(kind="intent", user=first.user, api=first.api, since=first.at, until=until)
            yield from (one.call_id for one in later if one.call_id and one.details.get("first") == first.call_id)

    def _find(self, records: list[Record]) -> Record | None:
        """The latest before the call, by the same agent for the same user in the same run, that offered it."""
        first = records[0]
        considered = {record.operation for record in records}
        considered |= {offer["operation"] for offer in first.details.get("offers", ())}
        finds = self.audit.records(
            kind="find",
            agent=first.agent,
            user=first.user,
            run_id=first.run_id,
            since=None if first.run_id else first.at - _WITHOUT_A_RUN,
            before=first.id,
            newest_first=True,
        )
        same = (one for one in finds if (one.user, one.run_id) == (first.user, first.run_id))
        return next((one for one in same if considered.intersection(offered_by(one))), None)
