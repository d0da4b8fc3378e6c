"""The table of runs. Whoever works on a run is its `holder` until `due_at`, and only a holder can save it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, exists, select, update
from sqlalchemy.dialects import postgresql, sqlite

from router.audit import AuditLog, Event
from router.exact import exactjson
from router.model.caller import Caller, owner_of
from router.model.clock import Clock, from_micros, to_micros
from router.model.errors import Conflict, NotFound
from router.model.identity import is_name
from router.model.options import check_choice, check_page
from router.model.results import Write
from router.model.workflow_runs import WorkflowRun, WorkflowRunState
from router.store.database import Database
from router.store.statements import Statement
from router.store.tables import approvals, confirmations
from router.store.tables import workflow_runs as table

UNFINISHED = ("running", "waiting", "stopped")
_CHANGING = ("key", "state", "step", "writes", "approval_id", "confirmation_id", "holder", "due_at", "content")
_INSERT = Statement(
    sqlite.insert(table).on_conflict_do_nothing().returning(table.c.call_id),
    columns=table.c.keys(),
    postgresql=postgresql.insert(table).on_conflict_do_nothing().returning(table.c.call_id),
)
_SAVE = Statement(
    update(table)
    .where(table.c.call_id == bindparam("run"), table.c.holder == bindparam("lease"), table.c.content.is_not(None))
    .values({name: bindparam(f"new_{name}") for name in _CHANGING})
    .returning(table.c.call_id)
)
_IN_THE_CLEAR = [*(column for column in table.c if column.name != "content"), table.c.content.is_(None).label("erased")]


class KeyTaken(Conflict):
    """Two calls with one key began at once. The one that loses has only read, and joins the other's run."""


@dataclass(kw_only=True)
class Run:
    """A run as its holder has it."""

    id: str
    operation: str
    version: int
    caller: Caller
    created_at: int
    expires_at: int
    content: dict[str, Any]
    """What is encrypted: `arguments`, `caller`, `scope` and `journal`, and at the end `outputs` or `failure`."""
    key: str | None = None
    request_hash: str | None = None
    state: str = "running"
    step: str | None = None
    writes: dict[int, Write] = field(default_factory=dict)
    """By their places in the journal."""
    approval_id: str | None = None
    confirmation_id: str | None = None
    holder: str | None = None
    due_at: int | None = None
    is_stored: bool = False


@dataclass(frozen=True)
class RunStore:
    """Reads and writes runs. Each belongs to one agent, acting for one user."""

    database: Database
    audit: AuditLog
    clock: Clock

    def save(self, connection: Connection, run: Run, lease: str) -> None:
        """Store a run as it stands. Raises Conflict if it was cancelled, erased or taken over meanwhile."""
        if not run.is_stored:
            if not _INSERT.rows(connection, self._row(run)):
                raise KeyTaken("Another call has begun a run under this idempotency key.")
            return
        changes = {f"new_{name}": value for name, value in self._changes(run).items()}
        if not _SAVE.rows(connection, changes | {"run": run.id, "lease": lease}):
            raise Conflict(
                "The run was cancelled, erased or taken over by another process.",
                hint=f"Resume {run.id} to see how it stands.",
            )

    def take(self, run_id: str, lease: str, until: int) -> Any:
        """Become the holder of an unfinished run, and return its row. Returns None if that cannot be."""

        def take(connection: Connection) -> Any:
            is_free = table.c.holder.is_(None) | (table.c.due_at <= self.now())
            mine = table.c.call_id == run_id
            taken = update(table).where(mine, is_free, self._is_live())
            if not connection.execute(taken.values(holder=lease, due_at=until, state="running")).rowcount:
                return None
            return connection.execute(select(table).where(mine)).one()

        return self.audit.commit(take)

    def row(self, run_id: str, caller: Caller | None = None) -> Any:
        """Return a run's row, or None. Given a caller, only one of that caller's is found."""
        owned = [table.c.owner == self._owner(caller)] if caller else []
        return self._first(table.c.call_id == run_id, *owned) if is_name(run_id) else None

    def row_under(self, key: str) -> Any:
        return self._first(table.c.key == key)

    def opened(self, row: Any) -> Run:
        content = self.audit.keys.decrypt(row.call_id, row.content)
        columns = ("operation", "version", "created_at", "expires_at", "request_hash", *_CHANGING)
        values: dict[str, Any] = {name: getattr(row, name) for name in columns}
        values |= {"content": content, "writes": _writes_in(row)}
        caller = Caller(agent=row.agent, user=row.user_id, **content["caller"])
        return Run(id=row.call_id, caller=caller, is_stored=True, **values)

    def due(self, limit: int) -> list[str]:
        """Name the runs whose time has come, whose holder has died, or whose approval was decided."""
        decided = exists().where(approvals.c.id == table.c.approval_id, approvals.c.state != "pending")
        is_due = (table.c.due_at <= self.now()) | ((table.c.state == "waiting") & decided)
        query = select(table.c.call_id).where(table.c.due_at.is_not(None), is_due, self._is_live())
        with self.database.read() as connection:
            return list(connection.scalars(query.order_by(table.c.due_at).limit(limit)))

    def mark_stopped(self, run_id: str) -> None:
        """Stop a run that the scheduler could not continue, so that it waits for its caller to resume it."""
        is_free = table.c.holder.is_(None) | (table.c.due_at <= self.now())
        stopped = update(table).where(table.c.call_id == run_id, is_free, self._is_live())
        self.audit.commit(
            lambda connection: connection.execute(stopped.values(state="stopped", due_at=None, holder=None))
        )

    def drop_lapsed(self) -> None:
        """Take the runs that can never go on off the scheduler's list."""
        lapsed = update(table).where(table.c.due_at <= self.now(), ~self._is_live()).values(due_at=None, holder=None)
        self.audit.commit(lambda connection: connection.execute(lapsed))

    def listed(
        self, caller: Caller | None, state: str | None, *, limit: int, offset: int, workflow: str | None = None
    ) -> list[WorkflowRun]:
        """Return the runs of one caller or of all, newest first."""
        check_choice(state, WorkflowRunState, "a state of a run")
        check_page(limit, offset)
        query = select(*_IN_THE_CLEAR).where(*([table.c.owner == self._owner(caller)] if caller else []))
        if workflow is not None:
            query = query.where(table.c.operation == workflow)
        if state == "expired":
            query = query.where(table.c.state.in_(UNFINISHED), ~self._is_live())
        elif state:
            query = query.where(table.c.state == state, *([self._is_live()] if state in UNFINISHED else []))
        with self.database.read() as connection:
            rows = connection.execute(query.order_by(table.c.call_id.desc()).limit(limit).offset(offset)).all()
        return [self.described(row) for row in rows]

    def cancel(self, run_id: str, *, caller: Caller | None = None, actor: str | None = None) -> WorkflowRun:
        """End a run for good, and withdraw what it waits for. One that is running stops before its next write."""
        if self.row(run_id, caller) is None:
            raise NotFound(f"There is no workflow run {str(run_id)[:60]!r}.", hint="List the runs for their ids.")
        mine = table.c.call_id == run_id

        def cancel(connection: Connection) -> Any:
            ended = {"state": "cancelled", "holder": None, "due_at": None}
            changed = connection.execute(update(table).where(mine, table.c.state.in_(UNFINISHED)), ended).rowcount
            row = connection.execute(select(*_IN_THE_CLEAR).where(mine)).one()
            if changed:
                for held, name in ((approvals, row.approval_id), (confirmations, row.confirmation_id)):
                    connection.execute(update(held).where(held.c.id == name).values(expires_at=self.now()))
                self.audit.append(connection, replace(_event(row), outcome="cancelled", actor=actor))
            return row

        run = self.described(self.audit.commit(cancel))
        if run.state != "cancelled":
            message = f"The run {run.id} has {run.state} already. {writes_in_words(run.writes)}"
            raise Conflict(message, hint="Cancelling undoes nothing.", writes=run.writes)
        return run

    def described(self, row: Any) -> WorkflowRun:
        is_erased = row.erased if "erased" in row._fields else row.content is None
        has_lapsed = row.state in UNFINISHED and (is_erased or row.expires_at <= self.now())
        waits = row.state == "waiting" and not has_lapsed
        return WorkflowRun(
            id=row.call_id,
            workflow=row.operation,
            version=row.version,
            state="expired" if has_lapsed else row.state,
            agent=row.agent,
            user=row.user_id,
            step=row.step,
            writes=tuple(_writes_in(row).values()),
            approval_id=row.approval_id if waits else None,
            confirmation_id=row.confirmation_id if waits else None,
            due_at=None if has_lapsed or row.due_at is None else from_micros(row.due_at),
            created_at=from_micros(row.created_at),
            expires_at=from_micros(row.expires_at),
        )

    def now(self) -> int:
        return to_micros(self.clock.now())

    def _first(self, *conditions: ColumnElement[bool]) -> Any:
        with self.database.read() as connection:
            return connection.execute(select(table).where(*conditions)).first()

    def _is_live(self) -> ColumnElement[bool]:
        return table.c.state.in_(UNFINISHED) & table.c.content.is_not(None) & (table.c.expires_at > self.now())

    def _row(self, run: Run) -> dict[str, Any]:
        caller = run.caller
        who = {"owner": self._owner(caller), "agent": caller.agent, "user_id": caller.user}
        fixed = ("operation", "version", "request_hash", "created_at", "expires_at")
        ids = {"call_id": run.id, "run_id": run.content["scope"]["id"]}
        return ids | who | {name: getattr(run, name) for name in fixed} | self._changes(run)

    def _changes(self, run: Run) -> dict[str, Any]:
        writes = [[place, write.operation, write.outcome, write.audit_id] for place, write in run.writes.items()]
        encoded = {"writes": exactjson.dumps(writes), "content": self.audit.keys.encrypt(run.id, run.content)}
        return {name: getattr(run, name) for name in _CHANGING} | encoded

    def _owner(self, caller: Caller) -> str:
        return self.audit.pseudonym(f"runs {exactjson.content_hash(owner_of(caller))}")


def writes_in_words(writes: Sequence[Write]) -> str:
    return f"Its writes so far: {'; '.join(map(str, writes))}." if writes else "It has made no write."


def _writes_in(row: Any) -> dict[int, Write]:
    return {
        place: Write(operation=operation, outcome=outcome, audit_id=audit_id)
        for place, operation, outcome, audit_id in exactjson.loads(row.writes)
    }


def _event(row: Any) -> Event:
    return Event(
        kind="workflow",
        call_id=row.call_id,
        run_id=row.run_id,
        agent=row.agent,
        user=row.user_id,
        api=row.operation.partition("/")[0],
        version=row.version,
        operation=row.operation,
        details={"step": row.step},
    )
