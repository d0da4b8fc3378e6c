"""`Conversation`: questions that build on each other, in the process that opened the router."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from router.agent.history import MOST_TURNS, History
from router.agent.turns import TurnMemory, check_question, failed, not_stored, take_turn
from router.controls.conversations import ConversationStore, StoredConversation
from router.exact import typed
from router.facade.context import CallerContext
from router.facade.services import Services
from router.facade.toolbox import Toolbox
from router.gateway.wording import restated
from router.model.conversations import Briefing, ConversationState, KeptCall, Pending, Turn, TurnKind, TurnReport
from router.model.errors import (
    ApprovalRequired,
    ConfirmationRequired,
    Conflict,
    Denied,
    InvalidArguments,
    NotFound,
    OutcomeUnknown,
    OverBudget,
    RouterError,
    WorkflowWaiting,
)
from router.model.governance import ApprovalStatus
from router.model.results import Answer, CallResult, Confirmation, Source, Step, Write, WriteMode


class Conversation:
    """One caller's conversation with the agent. It holds only the id, so any process can carry it on."""

    def __init__(self, keeper: "TurnKeeper") -> None:
        self._keeper = keeper

    @property
    def id(self) -> str:
        """What `tools.conversation` takes to carry it on."""
        return self._keeper.id

    @property
    def run_id(self) -> str:
        """The id on the audit records of all its turns."""
        return self._keeper.run_id

    def ask(
        self,
        question: str,
        *,
        model: Any = None,
        answer_type: Any = None,
        on_step: Callable[[Step], object] | None = None,
        instructions: str | None = None,
        writes: WriteMode = "confirm",
    ) -> Answer:
        """Take one turn, as `Toolbox.ask` does. By default a write is not sent until `confirm`.

        Raises Conflict while another turn is running.
        """
        check_question(question)

        def ask(memory: TurnMemory) -> Answer:
            return self._keeper.toolbox(memory).ask(
                question,
                model=model,
                answer_type=answer_type,
                on_step=on_step,
                instructions=instructions,
                writes=writes,
            )

        return take_turn(question, self._keeper.begin(), ask, self._keeper.end)

    def confirm(self, confirmation_id: str | None = None) -> Answer:
        """Send exactly the request that waits. With the id that the user was shown, no newer request is sent."""
        return self._keeper.decide("confirm", confirmation_id)

    def reject(self, confirmation_id: str | None = None) -> Answer:
        """Drop the request that waits, so that it can never be sent."""
        return self._keeper.decide("reject", confirmation_id)

    def history(self) -> tuple[Turn, ...]:
        """Return its turns, oldest first, with real values."""
        return self._keeper.state().turns

    def pending(self) -> Pending:
        """Return the question, the confirmation and the approvals that it waits for."""
        return self._keeper.state().pending


class TurnKeeper:
    """Begins and ends the turns of one stored conversation, wherever their model runs."""

    def __init__(self, services: Services, context: CallerContext, stored: StoredConversation) -> None:
        self.id, self.run_id = stored.id, stored.run_id
        self._services = services
        self._store = _store_of(services, context)
        # An id counts as the host's own only if this toolbox has it from the host.
        is_vouched = context.run.is_vouched and context.run.id == stored.run_id
        run = replace(context.run, id=stored.run_id, is_vouched=is_vouched, ask_id=None, token_scope=None)
        self._context = CallerContext(services, context.caller, run)

    def toolbox(self, memory: TurnMemory | None = None) -> Toolbox:
        return Toolbox(self._services, self._context.caller, self._context.run, memory=memory)

    def state(self) -> ConversationState:
        self._context.admit_host("history")
        stored = self._store.read(self.id)
        history = History.of(stored.content)
        turns = tuple(kept.turn for kept in history.turns)
        pending = Pending(
            question=turns[-1].answer if turns and turns[-1].status == "needs_input" else None,
            confirmation=self._waiting(history),
            approvals=tuple(one.id for one in self._approvals(history) if one.state in ("pending", "approved")),
        )
        return ConversationState(
            id=self.id, run_id=self.run_id, expires_at=stored.expires_at, turns=turns, pending=pending
        )

    def begin(self) -> Briefing:
        """Lease the conversation for one question, and return what its model is to be told."""
        self._context.admit("ask")
        lease, stored = self._store.begin_turn(self.id)
        try:
            history = History.of(stored.content)
            if len(history.turns) >= MOST_TURNS:
                raise OverBudget(f"A conversation may have {MOST_TURNS} turns.", hint="Begin a new conversation.")
            return history.briefing(lease, self._approvals(history), self._confirmation_state(history))
        except BaseException:
            self.end(lease, None)
            raise

    def end(self, lease: str, report: TurnReport | None, kind: TurnKind = "ask") -> None:
        """Add the turn, if there was one, and let the next begin."""
        if report is None:
            self._store.end_turn(self.id, lease)
            return
        if report.confirmation:
            # A client's report does not get to choose the words that the user is shown.
            report = replace(report, confirmation=self._read_confirmation(report.confirmation.id))
        if report.confirmation and (older := History.of(self._content()).confirmation):
            self._drop(older, unless=report.confirmation)
        now = self._services.clock.now()

        def add(content: dict[str, Any]) -> dict[str, Any]:
            history = History.of(content)
            if kind == "ask" and len(history.turns) > MOST_TURNS:
                return content
            return dict(typed.normalised(history.after(report, kind, now)))

        self._store.end_turn(self.id, lease, add)

    def decide(self, kind: Literal["confirm", "reject"], confirmation_id: str | None) -> Answer:
        """Confirm or reject the request that waits, as a turn of its own."""
        self._context.admit_host(kind)
        if not isinstance(confirmation_id, str | None):
            raise InvalidArguments("A confirmation's id is text.", hint="Pass `answer.confirmation.id`, or nothing.")
        lease, stored = self._store.begin_turn(self.id)
        report = None
        try:
            waiting = self._chosen(History.of(stored.content), confirmation_id)
            report = TurnReport(lease=lease)
            answer, calls = self._send(waiting) if kind == "confirm" else self._reject(waiting)
        except BaseException as error:
            with suppress(RouterError):
                self.end(lease, report and failed(report, error), kind)
            raise
        outcome: dict[str, Any] = {name: getattr(answer, name) for name in ("answer", "status", "writes", "approvals")}
        if answer.confirmation:
            # A workflow has come to its next write. Its text has real values, so no model may be shown it.
            outcome |= {"answer": None, "confirmation": answer.confirmation}
        try:
            self.end(lease, replace(report, calls=calls, **outcome), kind)
        except RouterError as error:
            raise not_stored(error, answer) from error
        return answer

    def _chosen(self, history: History, confirmation_id: str | None) -> Confirmation:
        if history.confirmation is None:
            raise NotFound(
                "No request of this conversation waits for confirmation.",
                hint="Its history shows whether one was confirmed or rejected already.",
            )
        if confirmation_id not in (None, history.confirmation.id):
            raise Conflict(
                "That is not the request that now waits in this conversation.",
                hint="Show the user the one in `pending()`.",
            )
        return history.confirmation

    def _send(self, waiting: Confirmation) -> tuple[Answer, tuple[KeptCall, ...]]:
        answer = partial(Answer, run_id=self.run_id, steps=())
        try:
            result = self._masked_send(waiting)
        except ApprovalRequired as error:
            text = f"Confirmed. It is not sent until it is approved.\n{restated(waiting.text)}"
            if "workflow_run" in error.details:
                text = f"Confirmed. {self.toolbox().unmask(error.message)}"
            made = error.details.get("writes", ())
            return answer(answer=text, status="needs_approval", approvals=(error.approval_id,), writes=made), ()
        except ConfirmationRequired as error:
            following = self._services.gateway.confirmations.read(error.confirmation_id, self._context.caller)
            asking = answer(answer=following.text, status="needs_confirmation", confirmation=following)
            return replace(asking, writes=error.writes), ()
        except WorkflowWaiting as error:
            text = f"Confirmed. {error.message} Its run is {error.workflow_run}."
            return answer(answer=text, writes=error.writes), ()
        except RouterError as error:
            error.message = self.toolbox().unmask(error.message)
            error.args = (error.message,)
            error.details["confirmation_id"] = waiting.id
            if isinstance(error, OutcomeUnknown) and "workflow_run" not in error.details:
                audit_id = error.details.get("audit_id")
                error.details["writes"] = (Write(operation=waiting.operation, outcome="unknown", audit_id=audit_id),)
            raise
        sent = answer(
            answer=f"Confirmed and sent.\n{restated(waiting.text)}",
            writes=result.writes or (Write(operation=result.operation, outcome="applied", audit_id=result.audit_id),),
            sources=(Source(operation=result.operation, audit_id=result.audit_id),),
        )
        arguments = "the arguments that the user confirmed"
        return sent, (KeptCall(name=result.operation, arguments=arguments, result=replace(result, attempts=())),)

    def _masked_send(self, waiting: Confirmation) -> CallResult:
        """Do as `Toolbox.confirm` does, but mask the reply, since the next turn's model may need an id from it."""
        gateway, caller, run = self._services.gateway, self._context.caller, self._context.run
        self._context.count_call("confirm")
        write = gateway.confirmations.confirm(waiting.id, caller, run)
        context = CallerContext(self._services, caller, replace(write.within(run), model_run=self.run_id))
        return gateway.send_confirmed(context.access(), write, context.run, None)

    def _reject(self, waiting: Confirmation) -> tuple[Answer, tuple[KeptCall, ...]]:
        self.toolbox().reject(waiting.id)
        return Answer(answer="Rejected. Nothing was sent.", status="declined", run_id=self.run_id, steps=()), ()

    def _drop(self, older: Confirmation, *, unless: Confirmation) -> None:
        """Reject a request that a newer one replaces, so that "make it 60" cannot pay both."""
        if older.id != unless.id:
            with suppress(Denied, NotFound):
                self._services.gateway.confirmations.reject(older.id, self._context.caller, self._context.run)

    def _content(self) -> dict[str, Any]:
        try:
            return self._store.read(self.id).content
        except NotFound:
            return {}

    def _waiting(self, history: History) -> Confirmation | None:
        return history.confirmation and self._read_confirmation(history.confirmation.id)

    def _confirmation_state(self, history: History) -> str:
        """Say how the latest request stands, since the host may have decided it outside the conversation."""
        if history.confirmation:
            try:
                self._services.gateway.confirmations.read(history.confirmation.id, self._context.caller)
            except (Denied, NotFound) as error:
                return str(error.details.get("state", "expired"))
        return "pending"

    def _read_confirmation(self, confirmation_id: str) -> Confirmation | None:
        """Return None if it has expired, or was decided outside the conversation."""
        try:
            return self._services.gateway.confirmations.read(confirmation_id, self._context.caller)
        except (Denied, NotFound):
            return None

    def _approvals(self, history: History) -> list[ApprovalStatus]:
        statuses = []
        for approval_id in history.approvals:
            with suppress(NotFound):
                statuses.append(self.toolbox().approval_status(approval_id))
        return statuses


def open_conversation(services: Services, context: CallerContext, conversation_id: str | None) -> Conversation:
    """Begin a conversation, or find one of this caller's. Raises NotFound."""
    context.admit("conversation")
    store = _store_of(services, context)
    stored = store.create(context.run.id) if conversation_id is None else store.read(conversation_id)
    return Conversation(TurnKeeper(services, context, stored))


def turn_keeper(tools: Toolbox, conversation_id: str) -> TurnKeeper:
    """For the server, whose clients may run a turn's model themselves. A suspended agent may still end its turn."""
    services, context = tools._services, tools._context
    return TurnKeeper(services, context, _store_of(services, context).read(conversation_id))


def _store_of(services: Services, context: CallerContext) -> ConversationStore:
    return ConversationStore(services.database, services.audit, services.settings.agent, services.clock, context.caller)
