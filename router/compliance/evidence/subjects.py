"""Chooses the records that a page covers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from sqlalchemy import select

from router.audit import Record, rows
from router.compliance.story import CallHistory
from router.model.errors import InvalidArguments, NotFound
from router.store.archive_tables import audit_stubs
from router.store.tables import conversations

MOST_RECORDS = 2000


@dataclass(frozen=True)
class Subject:
    kind: Literal["call", "record", "run", "conversation"]
    id: str
    records: Sequence[Record]

    def __str__(self) -> str:
        return f"{self.kind} {self.id}"


def find_subject(history: CallHistory, name: str, *, whole_run: bool) -> Subject:
    """Return the call that `name` names, or else the run or conversation. `whole_run` asks for a run in any case."""
    if not isinstance(name, str) or not name or not name.isprintable():
        raise InvalidArguments("An id must be printable text.", hint="Copy one from `router audit list`.")
    if whole_run and (run := _run(history, name)):
        return run
    try:
        records = history.of(name)
    except NotFound as error:
        if not whole_run and (run := _run(history, name)):
            return run
        if not error.message.startswith("No call"):
            raise
        message = f"No call, record, approval, run or conversation has the id {name!r}."
        raise NotFound(message, hint=error.hint) from None
    if whole_run:
        run_id = next((record.run_id for record in records if record.run_id), None)
        if run_id is None or (run := _run(history, run_id)) is None:
            raise NotFound(f"{name} is not part of a run.", hint="Ask for the page of the call alone.")
        return run
    calls = by_call(records)
    if not calls:
        return Subject("record", name, records)
    # The page of a step covers its whole workflow, and so bears the workflow's id.
    workflows = (call_id for call_id, own in calls.items() if any(record.kind == "workflow" for record in own))
    call_id = next(workflows, name if name in calls else next(iter(calls)))
    return _limited(Subject("call", call_id, [*_question(history, records), *records]))


def by_call(records: Iterable[Record]) -> dict[str, list[Record]]:
    """Group records by call, in the order in which the calls began. A workflow comes before its steps."""
    calls: dict[str, list[Record]] = {}
    for record in records:
        if workflow_run := record.details.get("workflow_run"):
            calls.setdefault(workflow_run, [])
        if record.call_id:
            calls.setdefault(record.call_id, []).append(record)
    return {call_id: own for call_id, own in calls.items() if own}


def _question(history: CallHistory, records: Sequence[Record]) -> list[Record]:
    """Return the `ask` record of the question that the agent was answering when it made the call, if there was one."""
    first = next(record for record in records if record.call_id)
    if first.run_id is None:
        return []
    earlier = history.audit.records(
        kind=("ask", "answer"), run_id=first.run_id, agent=first.agent, before=first.id, newest_first=True
    )
    latest = next((record for record in earlier if record.user == first.user), None)
    return [latest] if latest and latest.kind != "answer" else []


def _run(history: CallHistory, name: str) -> Subject | None:
    with history.database.read() as connection:
        query = select(conversations.c.run_id, conversations.c.user_id).where(conversations.c.id == name)
        conversation = connection.execute(query).first()
        run_id = conversation.run_id if conversation else name
        archived = select(audit_stubs.c.id).where(audit_stubs.c.run_id == rows.indexable(run_id))
        history.audit.include(connection.scalars(archived.limit(MOST_RECORDS + 1)))
    of_run = history.audit.records(run_id=run_id)
    if conversation:
        # An application may give one run id to several conversations. The log tells them apart only by their user.
        of_run = (record for record in of_run if record.user == conversation.user_id)
    found = {record.id: record for record in islice(of_run, MOST_RECORDS + 1)}
    if not found:
        return None
    kind: Literal["run", "conversation"] = "conversation" if conversation else "run"
    joined: set[str | None] = set()
    for call_id, records in by_call(_limited(Subject(kind, name, list(found.values()))).records).items():
        if call_id not in joined and _may_continue_outside_run(records):
            story = history.of(call_id)
            joined |= {record.call_id for record in story}
            found |= {record.id: record for record in story}
    return _limited(Subject(kind, name, list(found.values())))


def _may_continue_outside_run(call: Sequence[Record]) -> bool:
    """A person's verdict, a resumed call and a reconciliation need not carry the run's id."""
    sent = sum(record.kind == "intent" for record in call)
    known = sum(record.kind == "outcome" and record.outcome != "unknown" for record in call)
    return known < sent or any(record.kind == "workflow" or "approval" in record.details for record in call)


def _limited(subject: Subject) -> Subject:
    if len(subject.records) > MOST_RECORDS:
        raise InvalidArguments(
            f"The {subject} has more than {MOST_RECORDS:,} records, which is too many for one page.",
            hint="Write a page for each call that matters, or a bundle of the period with `router audit bundle`.",
        )
    return subject
