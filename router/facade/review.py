"""The reviewer's view: `router.review`."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from typing import Any

from router.catalog import proposals
from router.facade.services import Services
from router.model.caller import Caller
from router.model.changes import Item, Proposal, ProposalState, Submission, VersionInfo
from router.model.errors import InvalidArguments, NotFound
from router.model.governance import ApproverChoices
from router.model.identity import named_approver, require_reason
from router.model.moments import RevisionInfo
from router.model.options import check_choice, check_page


class Review:
    """Changes to the catalog that wait for a second person. Outside `dev`, rolling back and retiring wait too."""

    def __init__(self, services: Services) -> None:
        self._services = services

    def list(self, state: str | None = "pending", *, limit: int = 200, offset: int = 0) -> Sequence[Proposal]:
        """List proposals, breaking ones first; in every state if `state` is None."""
        check_choice(state, ProposalState, "a state of a proposal")
        check_page(limit, offset)
        with self._services.database.read() as connection:
            return proposals.listed(connection, state, limit=limit, offset=offset)

    def state(self, proposal_id: str) -> ProposalState:
        """Return a proposal's state, without working out its impact."""
        with self._services.database.read() as connection:
            state: ProposalState = proposals.require(connection, proposal_id).state
        return state

    def show(self, proposal_id: str) -> Proposal:
        """Return a proposal, with the impact of each change to an API that is served."""
        from router.ingest.publish.diffs import with_impact

        with self._services.database.read() as connection:
            row = proposals.require(connection, proposal_id)
        proposal, moves = proposals.proposal_of(row), proposals.moves_of(row).versions
        items = (
            with_impact(self._services.ingester, item, *moves[item.name]) if item.kind == "api" else item
            for item in proposal.items
        )
        return replace(proposal, items=tuple(items))

    def approve(
        self,
        *ids: str,
        actor: str | None = None,
        user: str | None = None,
        roles: Set[str] = frozenset(),
        attributes: Mapping[str, Any] | None = None,
        reason: str | None = None,
        emergency: str | None = None,
    ) -> Submission:
        """Approve these proposals, and publish them in one revision once policy needs nobody else for any of them.

        Policy reads `roles` and `attributes`. `emergency` gives the reason to set the rules about approving aside,
        for a change to the policies alone.
        """
        approver = self._approver(actor, user, roles, attributes)
        emergency = None if emergency is None else require_reason(emergency)
        reason = require_reason(reason) if reason else None
        done = self._services.ingester.publisher.approve(
            _checked_ids(ids), approver, reason=reason, emergency=emergency
        )
        self._services.refresh_search()
        return done

    def reject(
        self,
        *ids: str,
        reason: str,
        actor: str | None = None,
        user: str | None = None,
        roles: Set[str] = frozenset(),
        attributes: Mapping[str, Any] | None = None,
    ) -> None:
        """Reject these proposals. A sync will not propose their versions again."""
        approver = self._approver(actor, user, roles, attributes)
        self._services.ingester.publisher.reject(_checked_ids(ids), approver, reason=require_reason(reason))

    def withdraw(self, *ids: str, reason: str | None = None, actor: str | None = None, user: str | None = None) -> None:
        """Take back one's own proposals. The same change can be proposed again, by a person or a sync."""
        proposer, reason = self._approver(actor, user, frozenset(), None), require_reason(reason) if reason else None
        self._services.ingester.publisher.withdraw(_checked_ids(ids), proposer, reason=reason)

    def choices(
        self,
        proposal_id: str,
        *,
        actor: str,
        user: str | None = None,
        roles: Set[str] = frozenset(),
        attributes: Mapping[str, Any] | None = None,
    ) -> ApproverChoices:
        """Say whether this person may approve, reject or withdraw the proposal, and if not, why."""
        return self._services.ingester.publisher.choices(proposal_id, named_approver(actor, user, roles, attributes))

    def rollback(self, api: str | None = None, *, to: int | None = None, actor: str | None = None) -> Submission:
        """Serve an API's version `to`, or the last before this that was not rolled back itself.

        With no API, restore the versions, policies and ontology of revision `to`.
        """
        current = self._services.catalog.current()
        if api is None:
            if not to:
                raise InvalidArguments("Name an API, or a revision to go back to.", hint="Pass to=, or --to.")
            earlier = self._services.catalog.at(to)
            versions = dict.fromkeys(current.members) | earlier.members
            return self._submit(actor, f"roll back to revision {to}", versions, earlier.documents(), rollback=True)
        history, serving = current.history(api) or [current.require(api)], current.version(api)
        fitting = [version for version in history if version.number == to]
        if to is None:
            with self._services.database.read() as connection:
                declined = proposals.declined(connection)
            older = [version for version in history if not serving or version.number < serving.number]
            fitting = [version for version in older if version.id not in declined] or older
        if not fitting:
            message = f"{api} has never served {'an earlier version' if to is None else f'a version {to}'}."
            raise NotFound(message, hint=f"`router versions {api}` lists them.")
        note = f"roll back {api} to version {fitting[-1].number}"
        return self._submit(actor, note, {api: fitting[-1].id}, {}, rollback=True)

    def retire(self, api: str, *, actor: str | None = None) -> Submission:
        """Stop serving an API. Its versions and ids are kept, and a sync leaves it alone."""
        self._services.catalog.current().require(api)
        breaks = self._services.ingester.publisher.comparer.workflow_warning(api, None)
        done = self._submit(actor, f"retire {api}", {api: None}, {}, rollback=False)
        return replace(done, warnings=(breaks,)) if breaks else done

    def history(self, *, limit: int = 50, offset: int = 0) -> Sequence[RevisionInfo]:
        """List the catalog's revisions, newest first."""
        check_page(limit, offset)
        return self._services.catalog.revisions(limit=limit, offset=offset)

    def versions(self, api: str) -> Sequence[VersionInfo]:
        """List an API's versions, oldest first, with those that were never published."""
        catalog = self._services.catalog
        current = catalog.current()
        with self._services.database.read() as connection:
            declined = proposals.declined(connection)
        states: dict[int, Any] = {version.id: "replaced" for version in current.history(api)}
        states |= dict.fromkeys(declined, "declined")
        states[current.members.get(api, 0)] = "served"
        return [
            VersionInfo(
                api=api,
                number=version.number,
                hash=version.content_hash,
                spec_hash=version.spec_hash,
                created_at=version.created_at,
                proposed_by=version.proposed_by,
                state=states.get(version.id, "unpublished"),
                deprecated=bool(version.manifest.deprecated),
            )
            for version in catalog.stored(api) or [current.require(api)]
        ]

    def compare(self, api: str, old: int, new: int) -> Item:
        """Say what would change, and what would break, in going from one stored version of an API to another."""
        from router.ingest.publish.diffs import with_impact

        ingester = self._services.ingester
        before, after = (self._services.catalog.numbered(api, number).id for number in (old, new))
        comparer = ingester.publisher.comparer
        return with_impact(ingester, comparer.api_item(api, comparer.side(before), comparer.side(after)), before, after)

    def _submit(
        self,
        actor: str | None,
        note: str,
        versions: dict[str, int | None],
        documents: dict[str, str | None],
        *,
        rollback: bool,
    ) -> Submission:
        from router.ingest.publish.publisher import ChangeRequest

        wanted = ChangeRequest(versions=versions, documents=documents, note=note, rollback=rollback)
        done = self._services.ingester.submit(wanted, self._services.require_actor(actor))
        self._services.refresh_search()
        return done

    def _approver(
        self, actor: str | None, user: str | None, roles: Set[str], attributes: Mapping[str, Any] | None
    ) -> Caller | None:
        """Return the approver, or None if nobody is named, which only `dev` allows."""
        actor = self._services.require_actor(actor)
        return None if actor is None else named_approver(actor, user, roles, attributes)


def _checked_ids(ids: Sequence[str]) -> Sequence[str]:
    if not ids or not all(isinstance(proposal_id, str) for proposal_id in ids):
        raise InvalidArguments("Name one or more proposals by id.", hint="`router review list` has the ids.")
    return ids
