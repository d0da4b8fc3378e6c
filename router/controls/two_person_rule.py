"""Deciding the calls that wait: nobody approves a call made by them or for them, and policy may ask for more."""

from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import Connection

from router.audit import AuditLog, Event, people
from router.catalog import Revision
from router.catalog.ids import pinned_id
from router.config.settings import Settings
from router.controls import approvals
from router.controls.quorum import Quorum, consent_of
from router.model.caller import Caller
from router.model.clock import Clock
from router.model.consents import Progress
from router.model.errors import Denied
from router.model.governance import Approval, ApproverChoices
from router.model.identity import folded_name, same_person
from router.policy.approving import Subject, approval_rules, call_subject

_OWN_CALL = "Nobody may approve a call that they made, or that is made for them."


@dataclass(frozen=True)
class CallDecider:
    """Takes one person's decision on a call, under the rules of one revision. A refused attempt is recorded too."""

    audit: AuditLog
    clock: Clock
    settings: Settings
    revision: Revision
    approver: Caller

    def approve(self, row: Any, reason: str | None) -> Approval:
        """Count this person's approval. The call is `approved` once policy needs nobody else."""
        quorum = self._quorum(row)

        def approve(connection: Connection) -> Approval | Denied:
            now = self.clock.now()
            locked = approvals.lock(connection, row.id)
            details: dict[str, Any] = {"reason": reason, "shown": self._was_shown(locked)}
            if self._is_own(connection, locked):
                self._record(connection, locked, "denied", details)
                return Denied(_OWN_CALL, hint="Ask someone else.")
            approvals.require_state(locked, ("pending",), now)
            if locked.request is None:
                message = f"The values of the request {row.id} were erased, so it can be neither read nor sent."
                raise Denied(message, hint="Reject it. If the call is still wanted, the agent must make it again.")
            try:
                given = consent_of(self.approver, now, reason=reason, shown=details["shown"])
                progress, counted = quorum.add(connection, self.audit, Progress.of(locked), given)
                self._require_shown(locked)
            except Denied as refusal:
                self._record(connection, locked, "denied", details | {"refused": refusal.message})
                return refusal
            if progress.still_needed:
                changed = approvals.change(connection, row.id, progress=progress.encode())
                return self._record(connection, changed, "partly_approved", details | counted)
            decided = {"state": "approved", "decided_by": self.approver.agent, "reason": reason}
            changed = approvals.change(connection, row.id, progress=progress.encode(), **decided)
            return self._record(connection, changed, "approved", details | counted)

        return _or_raise(self.audit.commit(approve))

    def reject(self, row: Any, reason: str) -> Approval:
        """Refuse the call, until it is used. Whoever may approve it can, and so can whoever it is made for."""
        quorum = self._quorum(row)

        def reject(connection: Connection) -> Approval | Denied:
            locked = approvals.lock(connection, row.id)
            approvals.require_state(locked, ("pending", "approved"), self.clock.now())
            details: dict[str, Any] = {"reason": reason, "shown": self._was_shown(locked)}
            try:
                if not self._is_own(connection, locked):
                    quorum.require_permitted(self.approver)
            except Denied as refusal:
                self._record(connection, locked, "denied", details | {"refused": refusal.message})
                return refusal
            changed = approvals.change(
                connection, row.id, state="rejected", decided_by=self.approver.agent, reason=reason
            )
            return self._record(connection, changed, "rejected", details)

        return _or_raise(self.audit.commit(reject))

    def choices(self, connection: Connection, row: Any) -> ApproverChoices:
        """Say what `approve` and `reject` would allow, and record nothing."""
        now = self.clock.now()
        if (state := approvals.approval_of(row, now).state) not in ("pending", "approved"):
            return ApproverChoices()
        try:
            quorum = self._quorum(row)
        except Denied as refusal:
            return ApproverChoices(why_not=refusal.message)
        if self._is_own(connection, row):
            choices = ApproverChoices(reject=True, why_not=_OWN_CALL)
        else:
            choices = quorum.choices(connection, self.audit, Progress.of(row), consent_of(self.approver, now))
        return choices if state == "pending" and row.request else ApproverChoices(reject=choices.reject)

    def note_shown(self, approval_id: str) -> None:
        """Record that this person is shown the arguments, before they are."""

        def note(connection: Connection) -> None:
            progress = Progress.of(approvals.lock(connection, approval_id))
            shown = replace(progress, shown_to=progress.shown_to | {self._reader})
            approvals.change(connection, approval_id, progress=shown.encode())
            details = {"reason": "review", "approval": approval_id}
            self.audit.append(connection, Event(kind="reveal", actor=self.approver.agent, details=details))

        self.audit.commit(note)

    @property
    def _reader(self) -> tuple[str, str | None]:
        return folded_name(self.approver.agent), self.approver.user and folded_name(self.approver.user)

    def _was_shown(self, row: Any) -> bool:
        return self._reader in Progress.of(row).shown_to

    def _require_shown(self, row: Any) -> None:
        if self.settings.approvals.require_shown and not self._was_shown(row):
            hint = f"Read them first, with `router approvals show {row.id}` or GET /v1/approvals/{row.id}."
            raise Denied(f"{self.approver.agent} has not been shown the arguments of this call.", hint=hint)

    def _quorum(self, row: Any) -> Quorum:
        rules = approval_rules(self.revision, self.settings.environment)
        if not rules.are_written:
            return Quorum(rules, [Subject(kind="payment", name=row.operation)])
        if (entry := self.revision.entry(pinned_id(row.operation, row.version))) is None:
            message = f"{row.operation} is no longer served, so the rules cannot say who may decide this call."
            raise Denied(message, hint="It cannot be made, and will expire.")
        facts = self.audit.keys.decrypt(row.id, row.request)["facts"] if row.request else {}
        return Quorum(rules, [call_subject(entry, facts, self.revision.vocabulary)])

    def _is_own(self, connection: Connection, row: Any) -> bool:
        actor, user = self.approver.agent, self.approver.user
        if any(same_person(actor, name) for name in (row.agent, row.user_id)):
            return True
        # Several people may hold keys of one name, so a name counts only where no user is known.
        return people.are_one_person(connection, self.audit, [user or actor], [row.user_id or row.agent])

    def _record(self, connection: Connection, row: Any, outcome: str, details: dict[str, Any]) -> Approval:
        approval = approvals.for_approver(connection, row, self.clock.now())
        if approval.rejected_before:
            details = details | {"rejected_before": [rejection.id for rejection in approval.rejected_before]}
        event = Event(
            kind="approval",
            call_id=row.call_id,
            agent=row.agent,
            user=row.user_id,
            actor=self.approver.agent,
            api=row.operation.partition("/")[0],
            version=row.version,
            operation=row.operation,
            revision=self.revision.number,
            outcome=outcome,
            details={"approval": row.id, **details},
        )
        self.audit.append(connection, event)
        return approval


def _or_raise(outcome: Approval | Denied) -> Approval:
    """A refusal is raised only after its transaction, which would otherwise lose the record of it."""
    if isinstance(outcome, Denied):
        raise outcome
    return outcome
