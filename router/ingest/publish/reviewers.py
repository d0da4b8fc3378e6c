"""Who may decide a proposal. The rules in force decide that, and never the rules that the proposal would bring in."""

from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import Connection

from router.audit import AuditLog, people
from router.catalog import Catalog, proposals, writing
from router.config.settings import DEV
from router.controls.quorum import Quorum, consent_of
from router.model.caller import Caller
from router.model.clock import Clock
from router.model.consents import Progress
from router.model.errors import Denied
from router.model.governance import ApproverChoices
from router.model.identity import named_approver
from router.policy.approving import ApprovalRules, Subject, api_subjects, approval_rules

_ONTOLOGY = {"ontology_hash", "vocabulary_hash"}


@dataclass(frozen=True)
class Reviewers:
    """Checks who may approve or reject, in the transaction of a caller that holds the catalog's lock."""

    catalog: Catalog
    audit: AuditLog
    clock: Clock
    environment: str

    def count(
        self, connection: Connection, row: Any, approver: Caller | None, reason: str | None, emergency: str | None
    ) -> dict[str, Any]:
        """Store one person's approval, and return what the audit record says of it. Raises Denied."""
        quorum = self._quorum(row)
        if approver is None and not quorum.rules.are_written:
            return {}
        approver = approver or named_approver(None, None)
        if self.environment != DEV and self._is_author(connection, row, approver):
            raise Denied(_own_proposal(row, approver), hint="Ask someone else.")
        if emergency:
            if any(subject.kind != "policy" for subject in quorum.subjects):
                message = f"{row.id} changes more than the policies, so the rules cannot be set aside for it."
                raise Denied(message, hint="Propose the new rules alone, with `router policy load`.")
            quorum = Quorum(ApprovalRules([], self.environment), quorum.subjects)
        given = consent_of(approver, self.clock.now(), reason=reason or emergency)
        progress, details = quorum.add(connection, self.audit, Progress.of(row), given)
        proposals.note_progress(connection, row.id, progress)
        return details | ({"emergency": emergency} if emergency else {})

    def require_may_reject(self, connection: Connection, row: Any, approver: Caller | None) -> None:
        """Whoever may approve a part of a proposal may reject it, and its author may withdraw it."""
        if (quorum := self._quorum(row)).rules.are_written:
            approver = approver or named_approver(None, None)
            if not self._is_author(connection, row, approver):
                quorum.require_permitted(approver)

    def is_proposer(self, connection: Connection, row: Any, person: Caller | None) -> bool:
        """Return whether this person made the proposal. An unnamed person, whom only `dev` allows, counts as them."""
        if person is None:
            return True
        return people.are_one_person(connection, self.audit, [person.agent, person.user], [row.proposed_by])

    def choices(self, connection: Connection, row: Any, person: Caller) -> ApproverChoices:
        """Say what this person may do about a proposal, and change nothing."""
        if row.state != "pending":
            return ApproverChoices()
        withdraw, is_author = self.is_proposer(connection, row, person), self._is_author(connection, row, person)
        if is_author and self.environment != DEV:
            return ApproverChoices(reject=True, withdraw=withdraw, why_not=_own_proposal(row, person))
        given = consent_of(person, self.clock.now())
        choices = self._quorum(row).choices(connection, self.audit, Progress.of(row), given)
        return replace(choices, reject=choices.reject or is_author, withdraw=withdraw)

    def _is_author(self, connection: Connection, row: Any, approver: Caller) -> bool:
        """Whoever stored a version counts as its proposer, even if a sync proposed it."""
        authors = [
            self.catalog.versions.get(after).proposed_by
            for api, (_, after) in proposals.moves_of(row).versions.items()
            if after and not writing.was_served(connection, api, after)
        ]
        names = [approver.agent, approver.user]
        return people.are_one_person(connection, self.audit, names, [row.proposed_by, *authors])

    def _quorum(self, row: Any) -> Quorum:
        """An API is judged as it is and as it would be, so a change of its owner needs both owners."""
        revision, moves = self.catalog.current(), proposals.moves_of(row)
        subjects = [
            subject
            for pair in moves.versions.values()
            for version_id in dict.fromkeys(filter(None, pair))
            for subject in api_subjects(self.catalog.versions.get(version_id).manifest, revision.vocabulary)
        ]
        if moves.documents.keys() - _ONTOLOGY:
            subjects.append(Subject(kind="policy", name="policies"))
        if moves.documents.keys() & _ONTOLOGY or not subjects:
            subjects.append(Subject(kind="catalog", name="ontology"))
        return Quorum(approval_rules(revision, self.environment), subjects)


def _own_proposal(row: Any, approver: Caller) -> str:
    return f"{approver.agent} proposed {row.id} or a version in it, and cannot approve it too."
