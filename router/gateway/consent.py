"""A call that needs a person: stored whole, so that any process can make exactly that call later."""

from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from sqlalchemy import Connection

from router.audit import new_id
from router.controls import approvals
from router.exact import exactjson
from router.gateway.call import Call, Route
from router.gateway.preparation import StoredRequest
from router.gateway.sender import Sender
from router.model import typed
from router.model.clock import to_micros
from router.model.errors import RouterError
from router.model.governance import Approval
from router.model.options import checked
from router.transport.webhook import Webhook


@dataclass(frozen=True)
class Consent:
    sender: Sender
    webhook: Webhook

    def ask(self, call: Call, route: Route) -> RouterError:
        """Store and record the request, and return the error that tells the caller."""
        assert route.prepared and route.decision
        if all(name != route.entry.operation.id for name, _, _ in call.decisions):
            # It went into the record of another provider's request, and this record must stand alone.
            call.decisions.append((route.entry.operation.id, route.decision, route.prepared.facts))
        approval, is_new = self.sender.audit.commit(lambda connection: self._store(connection, call, route))
        call.asked = True
        if is_new:
            self.webhook.send("approval_required", {"approval": approval})
        return approvals.waiting(approval)

    def restore(self, call: Call, approval_id: str) -> StoredRequest:
        """Make `call` the stored one. Only its own agent, acting for the same user, may."""
        with self.sender.database.read() as connection:
            row = approvals.row_of(connection, approval_id)
        if (row.agent, row.user_id) not in ((call.caller.agent, call.caller.user), (call.caller.former_agent, None)):
            raise approvals.not_found(approval_id)
        approval = call.approval = approvals.approval_of(row, self.sender.clock.now())
        # Under an idempotency key, a second resume gives the first result.
        if row.request is None or not (approval.state == "approved" or (approval.state == "used" and row.key)):
            raise approvals.unusable(approval if row.request else replace(approval, state="expired"))
        stored = self.sender.audit.keys.decrypt(row.id, row.request)
        call.name, call.arguments, call.options = stored["name"], stored["arguments"], checked(stored["options"])
        call.key, call.request_hash = row.key, row.request_hash
        return StoredRequest(**stored["frozen"])

    def _store(self, connection: Connection, call: Call, route: Route) -> tuple[Approval, bool]:
        assert route.prepared and route.decision
        audit, now, operation = self.sender.audit, self.sender.clock.now(), route.entry.operation
        row = approvals.open_under_key(connection, call.key, call.request_hash or "", now) if call.key else None
        approval_id = row.id if row else new_id()
        held = route.decision.verdict != "needs_approval"
        if row is None:
            lifetime = timedelta(seconds=self.sender.settings.approvals.expire_after.seconds)
            approvals.add(
                connection,
                {
                    "id": approval_id,
                    "agent": call.caller.agent,
                    "user_id": call.caller.user,
                    "operation": operation.id,
                    "version": operation.version,
                    "why": approvals.REASON if held else route.decision.reason,
                    "call_id": call.id,
                    "key": call.key,
                    "request_hash": call.request_hash,
                    **self._fingerprints(call, route),
                    "request": audit.keys.encrypt(approval_id, _request(call, route)),
                    "created_at": to_micros(now),
                    "expires_at": to_micros(now + lifetime),
                },
            )
        details = {"requested": call.name, "approval": approval_id, **call.choice()}
        if held:
            details["held"] = approvals.REASON
        personal = {"arguments": typed.without_files(route.prepared.arguments), "bound": route.prepared.bound}
        event = call.event("refusal", route.entry, details, outcome="approval_required")
        audit.append(connection, event, personal | call.grounds())
        return approvals.for_approver(connection, approvals.row_of(connection, approval_id), now), row is None

    def _fingerprints(self, call: Call, route: Route) -> dict[str, str | None]:
        """Return the hashes that equal calls share. The facts stay equal when a model rewords a reference."""
        assert route.prepared
        caller, operation, facts = call.caller, route.entry.operation.id, route.prepared.facts
        arguments_hash = exactjson.content_hash([operation, route.prepared.arguments])
        facts_hash = exactjson.content_hash([operation, caller.person or caller.user or caller.agent, facts])
        pseudonym = self.sender.audit.pseudonym
        return {"arguments_hash": pseudonym(arguments_hash), "facts_hash": pseudonym(facts_hash) if facts else None}


def _request(call: Call, route: Route) -> dict[str, Any]:
    assert route.prepared
    return {
        "name": call.name,
        "arguments": call.arguments,
        "options": call.options.model_dump(mode="json", exclude_unset=True, exclude={"timeout_s"}),
        "frozen": vars(StoredRequest.of(route.entry, route.prepared)),
        "facts": route.prepared.facts,
        "server": route.prepared.server,
    }
