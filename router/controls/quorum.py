"""Counting the people who approve a call or a proposal. Policy says who counts, and each person counts once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from sqlalchemy import Connection

from router.audit import AuditLog, people
from router.model.caller import Caller
from router.model.consents import GivenConsent, Progress
from router.model.errors import Denied
from router.model.governance import ApproverChoices, Consent
from router.policy import entities
from router.policy.approving import ApprovalRules, Subject


@dataclass(frozen=True)
class Quorum:
    """The rules in force, and the things in one request that they must all approve."""

    rules: ApprovalRules
    subjects: Sequence[Subject]

    def require_permitted(self, approver: Caller) -> list[str]:
        """Return the rules that let this person decide some part of the request. Raises Denied if none does."""
        permissions = [self.rules.permission(approver, subject) for subject in self.subjects]
        if not any(permission.permits for permission in permissions):
            reasons = "; ".join(dict.fromkeys(permission.reason for permission in permissions))
            hint = "Ask someone whom the rules permit. `router policy show` prints them."
            raise Denied(f"{approver.agent} may not decide this: {reasons}.", hint=hint)
        return sorted({name for permission in permissions for name in permission.permits if name})

    def add(
        self, connection: Connection, audit: AuditLog, progress: Progress, given: GivenConsent
    ) -> tuple[Progress, dict[str, Any]]:
        """Count one more consent. Returns the new progress, and what the audit record says of it. Raises Denied.

        Earlier consents are judged again, so one that today's rules would refuse no longer counts.
        """
        approver = given.approver
        permits = self.require_permitted(approver)
        counting = [earlier for earlier in progress.given if self._counts(earlier)]
        others = [earlier for earlier in counting if not _is_same(connection, audit, earlier.approver, approver)]
        needed = self.rules.still_needed([*(earlier.approver for earlier in others), approver], self.subjects)
        # A second approval by one person completes the request if the rules have come to ask for fewer.
        if needed and len(others) < len(counting):
            message = f"{approver.agent} has approved this already, and one person counts once."
            raise Denied(message, hint=f"Ask someone else: it needs {needed} more.")
        progress = replace(progress, given=(*others, given), still_needed=needed)
        names = [consent.name for consent in progress.consents]
        return progress, {"roles": given.consent.roles, "rules": permits, "approvers": names, "still_needed": needed}

    def choices(
        self, connection: Connection, audit: AuditLog, progress: Progress, given: GivenConsent
    ) -> ApproverChoices:
        """Say what the rules would let this person do, and count nothing."""
        try:
            self.add(connection, audit, progress, given)
        except Denied as refusal:
            return ApproverChoices(reject=self._counts(given), why_not=refusal.message)
        return ApproverChoices(approve=True, reject=True)

    def _counts(self, given: GivenConsent) -> bool:
        return any(self.rules.permission(given.approver, subject).permits for subject in self.subjects)


def consent_of(
    approver: Caller, now: datetime, *, reason: str | None = None, shown: bool | None = None
) -> GivenConsent:
    roles = tuple(sorted(approver.roles))
    consent = Consent(actor=approver.agent, user=approver.user, roles=roles, at=now, reason=reason, shown=shown)
    return GivenConsent(consent, entities.principal(approver)["tags"])


def _is_same(connection: Connection, audit: AuditLog, first: Caller, second: Caller) -> bool:
    """Several people may hold keys of one name, so names count only where a user is not known."""
    if first.user and second.user:
        return people.are_one_person(connection, audit, [first.user], [second.user])
    return people.are_one_person(connection, audit, [first.agent, first.user], [second.agent, second.user])
