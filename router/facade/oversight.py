"""The supervisor's and the operator's view: `router.approvals` and `router.suspensions`."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from typing import Any, get_args

from sqlalchemy import Connection

from router.audit import Event
from router.catalog import Entry
from router.catalog.lookup import resolve
from router.controls import approvals, suspensions
from router.controls.two_person_rule import CallDecider
from router.exact import typed
from router.facade.services import Services
from router.model.caller import Caller
from router.model.errors import InvalidArguments, NotFound
from router.model.governance import Approval, ApprovalState, ApproverChoices, Suspendable, Suspension
from router.model.identity import named_approver, require_reason
from router.model.options import check_choice, check_page


class Approvals:
    """The calls that wait for a person's approval."""

    def __init__(self, services: Services) -> None:
        self._services = services

    def list(self, state: str | None = "pending", *, limit: int = 200, offset: int = 0) -> Sequence[Approval]:
        """List approvals, newest first; in every state if `state` is None."""
        check_choice(state, ApprovalState, "a state of an approval")
        check_page(limit, offset)
        with self._services.database.read() as connection:
            return approvals.listed(connection, state, self._services.clock.now(), limit=limit, offset=offset)

    def show(self, approval_id: str, *, actor: str | None = None, user: str | None = None) -> Approval:
        """Return an approval with its exact request, amount, payee and intent. Reading those is recorded."""
        audit, actor = self._services.audit, self._services.require_actor(actor)
        with self._services.database.read() as connection:
            row = approvals.row_of(connection, approval_id)
            approval = approvals.for_approver(connection, row, self._services.clock.now())
        if row.request is None:
            return approval
        if actor:
            self._decider(named_approver(actor, user)).note_shown(row.id)
        else:
            audit.write(Event(kind="reveal", details={"reason": "review", "approval": row.id}))
        stored = audit.keys.decrypt(row.id, row.request)
        facts, request = stored["facts"], {name: stored["frozen"][name] for name in ("arguments", "bound")}
        amount, payee = approvals.amount_and_payee(facts)
        return replace(
            approval,
            request=typed.without_files(request) | {"facts": facts, "server": stored["server"]},
            amount=amount,
            payee=payee,
            intent=stored.get("intent"),
            question=self._question(approval, stored.get("asked_in"), actor),
        )

    def summarise(self, *ids: str, actor: str | None = None) -> Sequence[Approval]:
        """Return these approvals with their amounts and payees, to tell them apart.

        Reading those is recorded once, and does not count as being shown a call's arguments.
        """
        audit, actor = self._services.audit, self._services.require_actor(actor)
        with self._services.database.read() as connection:
            rows = [approvals.row_of(connection, approval_id) for approval_id in ids]
            found = [approvals.for_approver(connection, row, self._services.clock.now()) for row in rows]
        if readable := [row.id for row in rows if row.request]:
            audit.write(Event(kind="reveal", actor=actor, details={"reason": "review", "approvals": readable}))
        facts: list[Any] = [audit.keys.decrypt(row.id, row.request)["facts"] if row.request else {} for row in rows]
        return [
            replace(approval, amount=amount, payee=payee)
            for approval, (amount, payee) in zip(found, map(approvals.amount_and_payee, facts), strict=True)
        ]

    def choices(
        self,
        approval_id: str,
        *,
        actor: str,
        user: str | None = None,
        roles: Set[str] = frozenset(),
        attributes: Mapping[str, Any] | None = None,
    ) -> ApproverChoices:
        """Say whether this person may approve or reject the call, and if not, why. Nothing is recorded."""
        decider = self._decider(named_approver(actor, user, roles, attributes))
        with self._services.database.read() as connection:
            return decider.choices(connection, approvals.row_of(connection, approval_id))

    def approve(
        self,
        approval_id: str,
        *,
        actor: str,
        reason: str | None = None,
        user: str | None = None,
        roles: Set[str] = frozenset(),
        attributes: Mapping[str, Any] | None = None,
    ) -> Approval:
        """Approve the call. It stays `pending` while policy needs more people.

        `user` is the person behind `actor`, if that is the name of a key or a desk. Policy reads `roles` and
        `attributes`, for which the host vouches.
        """
        reason = require_reason(reason) if reason else None
        return self._decider(named_approver(actor, user, roles, attributes)).approve(self._row(approval_id), reason)

    def reject(
        self,
        approval_id: str,
        *,
        actor: str,
        reason: str,
        user: str | None = None,
        roles: Set[str] = frozenset(),
        attributes: Mapping[str, Any] | None = None,
    ) -> Approval:
        """Refuse the call for good. One that was approved can be rejected until it is used."""
        decider, reason = self._decider(named_approver(actor, user, roles, attributes)), require_reason(reason)
        return decider.reject(self._row(approval_id), reason)

    def _row(self, approval_id: str) -> Any:
        with self._services.database.read() as connection:
            return approvals.row_of(connection, approval_id)

    def _decider(self, approver: Caller) -> CallDecider:
        services = self._services
        return CallDecider(services.audit, services.clock, services.settings, services.catalog.current(), approver)

    def _question(self, approval: Approval, run_id: str | None, actor: str | None) -> str | None:
        """Read the question from the record of the run's `ask`, which a remote client reports too."""
        if run_id is None:
            return None
        audit = self._services.audit
        stopped = next(audit.records(call_id=approval.call_id), None)
        caller = {"agent": approval.agent, "user": approval.user}
        asks = audit.records(kind="ask", run_id=run_id, before=stopped and stopped.id, newest_first=True, **caller)  # type: ignore[arg-type]
        if (asked := next((record for record in asks if record.user == approval.user), None)) is None:
            return None
        question = audit.reveal(asked.id, reason="review", actor=actor).get(asked.id, {}).get("question")
        return question if isinstance(question, str) else None


class Suspensions:
    """Stops an API, an operation or an agent at once, in every process."""

    def __init__(self, services: Services) -> None:
        self._services = services

    def add(self, kind: Suspendable, name: str, *, reason: str, actor: str | None = None) -> None:
        actor, reason, name = (
            self._services.require_actor(actor),
            require_reason(reason),
            self._catalog_name(kind, name),
        )

        def add(connection: Connection) -> None:
            if suspensions.add(connection, kind, name, actor, reason, self._services.clock.now()):
                self._services.audit.append(connection, _event("suspended", kind, name, actor, reason))

        self._services.audit.commit(add)

    def lift(self, kind: Suspendable, name: str, *, actor: str | None = None) -> None:
        actor = self._services.require_actor(actor)
        if not any((suspension.kind, suspension.name) == (kind, name) for suspension in self.list()):
            name = self._catalog_name(kind, name)

        def lift(connection: Connection) -> None:
            if not suspensions.lift(connection, kind, name):
                raise NotFound(f"The {kind} {name} is not suspended.", hint="`router suspensions list` shows what is.")
            self._services.audit.append(connection, _event("lifted", kind, name, actor, None))

        self._services.audit.commit(lift)

    def list(self) -> Sequence[Suspension]:
        with self._services.database.read() as connection:
            return suspensions.listed(connection)

    def _catalog_name(self, kind: str, name: str) -> str:
        """Return the catalog's name for the target, so that a misspelt one cannot seem to be suspended."""
        revision = self._services.catalog.current()
        if kind not in get_args(Suspendable) or not isinstance(name, str) or not name.strip() or not name.isprintable():
            raise InvalidArguments(
                "A suspension needs a kind (api, operation or agent) and a name.", hint="Write `api finnhub`, say."
            )
        if kind == "api":
            return revision.require(name).api
        if kind == "operation":
            if not isinstance(entry := resolve(revision, name), Entry):
                raise InvalidArguments(f"{name} is a capability.", hint="Suspend its providers' operations.")
            return entry.operation.id
        return name


def _event(outcome: str, kind: str, name: str, actor: str | None, reason: str | None) -> Event:
    return Event(
        kind="suspension",
        actor=actor,
        agent=name if kind == "agent" else None,
        api=None if kind == "agent" else name.partition("/")[0],
        operation=name if kind == "operation" else None,
        outcome=outcome,
        details={"reason": reason},
    )
