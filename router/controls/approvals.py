"""The tables of approvals and held writes. A change of state is a conditional UPDATE, so only one process makes it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from sqlalchemy import ColumnElement, Connection, delete, false, insert, or_, select, update

from router.model.caller import Caller
from router.model.clock import from_micros, to_micros
from router.model.consents import Progress
from router.model.errors import ApprovalRequired, Denied, NotFound, RouterError
from router.model.governance import Approval, ApprovalStatus, Rejection
from router.store.database import insert_if_absent
from router.store.tables import approvals as table
from router.store.tables import held_writes

_SHOWN = ("id", "agent", "operation", "version", "why", "call_id", "decided_by", "reason")
_WITHOUT_REQUEST = [column for column in table.c if column.name != "request"]
_REJECTIONS_SHOWN = 5


def add(connection: Connection, values: Mapping[str, Any]) -> None:
    connection.execute(insert(table), {"state": "pending", **values})


def row_of(connection: Connection, approval_id: str) -> Any:
    known = isinstance(approval_id, str) and approval_id.isprintable()
    row = connection.execute(select(table).where(table.c.id == approval_id)).first() if known else None
    if row is None:
        raise not_found(approval_id)
    return row


def open_under_key(connection: Connection, key: str, request_hash: str, now: datetime) -> Any:
    """Return the approval that an earlier, equal call with this idempotency key still waits on or may use."""
    live = table.c.state.in_(("pending", "approved")), table.c.expires_at > to_micros(now)
    same = table.c.key == key, table.c.request_hash == request_hash
    return connection.execute(select(table).where(*same, *live)).first()


def decided_under_key(connection: Connection, key: str, request_hash: str, now: datetime) -> Approval | None:
    """Return the latest approval of an equal call with this idempotency key that was rejected or used."""
    same = table.c.key == key, table.c.request_hash == request_hash, table.c.state.in_(("rejected", "used"))
    row = connection.execute(select(*_WITHOUT_REQUEST).where(*same).order_by(table.c.id.desc())).first()
    return approval_of(row, now) if row else None


def for_approver(connection: Connection, row: Any, now: datetime) -> Approval:
    """Return the approval, with the rejections that whoever decides it should know of."""
    approval = approval_of(row, now)
    if approval.state not in ("pending", "approved"):
        return approval
    return replace(approval, rejected_before=_rejections(connection, row))


def as_requested(connection: Connection, row: Any) -> Approval:
    """Return the approval as it stood when it was asked for, whatever has been decided since."""
    undecided: dict[str, Any] = {"decided_by": None, "reason": None, "approved_by": (), "still_needed": None}
    rejections = _rejections(connection, row, table.c.id != row.id, table.c.created_at <= row.created_at)
    approval = approval_of(row, from_micros(row.created_at))
    return replace(approval, state="pending", rejected_before=rejections, **undecided)


def _rejections(connection: Connection, row: Any, *conditions: ColumnElement[bool]) -> tuple[Rejection, ...]:
    alike = [
        table.c[name] == value for name in ("key", "arguments_hash", "facts_hash") if (value := getattr(row, name))
    ]
    rejected = select(table.c.id, table.c.decided_by, table.c.reason).where(
        or_(false(), *alike), table.c.state.concat("") == "rejected", *conditions
    )
    found = connection.execute(rejected.order_by(table.c.id.desc()).limit(_REJECTIONS_SHOWN))
    return tuple(Rejection(**rejection._mapping) for rejection in found)


def listed(connection: Connection, state: str | None, now: datetime, *, limit: int, offset: int) -> list[Approval]:
    """Return the approvals in one state, or all of them, newest first."""
    query = select(*_WITHOUT_REQUEST)
    lapsed = table.c.expires_at <= to_micros(now)
    if state == "expired":
        query = query.where(table.c.state.in_(("pending", "approved")), lapsed)
    elif state:
        query = query.where(table.c.state == state, *([~lapsed] if state in ("pending", "approved") else []))
    rows = connection.execute(query.order_by(table.c.id.desc()).limit(limit).offset(offset)).all()
    return [for_approver(connection, row, now) for row in rows]


def lock(connection: Connection, approval_id: str) -> Any:
    """Return the row, and keep everyone else from changing it until this transaction ends."""
    return change(connection, approval_id, state=table.c.state)


def change(connection: Connection, approval_id: str, **values: Any) -> Any:
    connection.execute(update(table).where(table.c.id == approval_id).values(**values))
    return row_of(connection, approval_id)


def require_state(row: Any, states: tuple[str, ...], now: datetime) -> None:
    if (state := approval_of(row, now).state) not in states:
        raise Denied(f"The approval {row.id} is {state} already.", hint="List those that are pending.")


def own_row(connection: Connection, approval_id: str, caller: Caller) -> Any:
    """Return an approval of this agent, acting for this user. To anyone else it does not exist."""
    row = row_of(connection, approval_id)
    if (row.agent, row.user_id) not in ((caller.agent, caller.user), (caller.former_agent, None)):
        raise not_found(approval_id)
    return row


def status_of(row: Any, now: datetime) -> ApprovalStatus:
    approval = approval_of(row, now)
    return ApprovalStatus(
        id=approval.id,
        state=approval.state,
        operation=approval.operation,
        expires_at=approval.expires_at,
        approvals=len(approver_names(approval)),
        still_needed=approval.still_needed,
        reason=approval.reason if approval.state == "rejected" else None,
    )


def approver_names(approval: Approval) -> list[str]:
    """Name everyone who approved. An approval from release 0.1.0 has only the one who decided it."""
    if not approval.approved_by and approval.decided_by and approval.state != "rejected":
        return [approval.decided_by]
    return [consent.name for consent in approval.approved_by]


def use(connection: Connection, approval_id: str, call_id: str, now: datetime) -> None:
    """Spend an approval, in the transaction that records the intent. The call that spent it may retry."""
    if not _change_if_in_state(connection, approval_id, ("approved",), now, state="used", used_by=call_id):
        row = row_of(connection, approval_id)
        if row.used_by != call_id:
            raise unusable(approval_of(row, now))


def give_back(connection: Connection, approval_id: str, call_id: str) -> None:
    """Make an approval usable again, for a call whose request certainly never left."""
    mine = table.c.id == approval_id, table.c.used_by == call_id
    connection.execute(update(table).where(*mine).values(state="approved", used_by=None))


def approval_of(row: Any, now: datetime) -> Approval:
    lapsed = row.state in ("pending", "approved") and row.expires_at <= to_micros(now)
    progress = Progress.of(row)
    return Approval(
        **{name: getattr(row, name) for name in _SHOWN},
        state="expired" if lapsed else row.state,
        user=row.user_id,
        created_at=from_micros(row.created_at),
        expires_at=from_micros(row.expires_at),
        approved_by=progress.consents,
        still_needed=progress.still_needed,
    )


def amount_and_payee(facts: Mapping[str, Any]) -> tuple[str | None, str | None]:
    """Return a request's amount and payee as a person reads them, where its facts have them."""
    money = facts.get("amount")
    amount = f"{Decimal(money['amount']):f} {money['currency']}" if isinstance(money, Mapping) else None
    return amount, str(facts["payee"]) if "payee" in facts else None


def unusable(approval: Approval) -> RouterError:
    """Return the error for resuming an approval that cannot be used."""
    if approval.state == "pending":
        return waiting(approval)
    reason = f": {approval.reason}" if approval.state == "rejected" and approval.reason else ""
    hints = {"used": "It works once. Do not repeat the call.", "rejected": "Nothing was sent. Do not ask again."}
    hint = hints.get(approval.state, "Nothing was sent.")
    return Denied(f"The approval {approval.id} is {approval.state}{reason}.", hint=hint, approval_id=approval.id)


def waiting(approval: Approval) -> ApprovalRequired:
    hint = f"Do not repeat the call. Someone else runs `router approvals approve {approval.id}`; then resume that id."
    if approval.state == "approved":
        hint = f"It is approved already: resume {approval.id}."
    return ApprovalRequired(
        f"{approval.operation} needs a person's approval: {approval.why}. Nothing was sent.",
        hint=hint,
        approval_id=approval.id,
        approved=approval.state == "approved",
        expires_at=approval.expires_at,
    )


def not_found(approval_id: object) -> NotFound:
    return NotFound(f"There is no approval {str(approval_id)[:60]!r}.", hint="`router approvals list` has the ids.")


def _change_if_in_state(
    connection: Connection, approval_id: str, before: tuple[str, ...], now: datetime, **values: Any
) -> bool:
    still = table.c.id == approval_id, table.c.state.in_(before), table.c.expires_at > to_micros(now)
    return bool(connection.execute(update(table).where(*still).values(**values)).rowcount)


HELD_WRITE_REASON = "an earlier write of this run to this operation was held or denied"
HOLD_KEPT_FOR = timedelta(days=30)


def hold_writes(connection: Connection, keys: Sequence[str], now: datetime, kept_for: timedelta) -> None:
    connection.execute(delete(held_writes).where(held_writes.c.expires_at < to_micros(now)))
    rows = [{"key": key, "expires_at": to_micros(now + kept_for)} for key in sorted(set(keys))]
    connection.execute(insert_if_absent(connection, held_writes), rows)


def is_held(connection: Connection, keys: Sequence[str], now: datetime) -> bool:
    held = select(held_writes.c.key).where(held_writes.c.key.in_(keys), held_writes.c.expires_at >= to_micros(now))
    return connection.execute(held).first() is not None
