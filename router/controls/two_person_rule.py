"""Deciding approvals under the two-person rule: nobody approves a call made by them or for them."""

from typing import Any

from sqlalchemy import Connection

from router.audit import AuditLog, Event, people
from router.controls import approvals
from router.model.clock import Clock
from router.model.errors import Denied
from router.model.governance import Approval
from router.model.identity import same_person


def decide_approval(
    audit: AuditLog, clock: Clock, approval_id: str, state: str, actor: str, reason: str | None, user: str | None = None
) -> Approval:
    """Set an approval to `approved` or `rejected`, on the record. An attempt to approve one's own is recorded too."""

    def decide(connection: Connection) -> Approval | None:
        row, now = approvals.row_of(connection, approval_id), clock.now()
        own = state == "approved" and _is_own(connection, audit, row, actor, user)
        if state == "approved" and row.state == "pending" and row.request is None:
            message = f"The values of the request {row.id} were erased, so it can be neither read nor sent."
            raise Denied(message, hint="Reject it. If the call is still wanted, the agent must make it again.")
        if not own:
            row = approvals.decide(connection, approval_id, state, actor, reason, now)
        approval = approvals.for_approver(connection, row, now)
        details = {"approval": row.id, "reason": reason}
        if approval.rejected_before:
            details["rejected_before"] = [rejection.id for rejection in approval.rejected_before]
        event = Event(
            kind="approval",
            call_id=row.call_id,
            agent=row.agent,
            user=row.user_id,
            actor=actor,
            api=row.operation.partition("/")[0],
            version=row.version,
            operation=row.operation,
            outcome="denied" if own else state,
            details=details,
        )
        audit.append(connection, event)
        return None if own else approval

    if approval := audit.commit(decide):
        return approval
    raise Denied("Nobody may approve a call that they made, or that is made for them.", hint="Ask someone else.")


def _is_own(connection: Connection, audit: AuditLog, row: Any, actor: str, user: str | None) -> bool:
    if any(same_person(actor, name) for name in (row.agent, row.user_id)):
        return True
    # Several people may hold keys of one name, so a name counts only where no user is known.
    return people.are_one_person(connection, audit, [user or actor], [row.user_id or row.agent])
