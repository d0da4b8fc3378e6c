"""Keeps the writes of `run_code` from being made twice when code is sent again under one idempotency key.

The writes are numbered in the order in which the code makes them. A call, a workflow and a plan each take one number,
and the database keeps which write has it. Later code gets past a number only by asking for exactly that write, and is
then given its first result. A write that certainly changed nothing gives its number back.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Unpack

from router.exact import exactjson
from router.facade.context import CallerContext
from router.facade.services import Services
from router.facade.toolbox import Toolbox
from router.gateway import retried_runs
from router.model.caller import Caller
from router.model.clock import to_micros
from router.model.errors import ApprovalRequired, InvalidArguments, OutcomeUnknown, RouterError, WorkflowWaiting
from router.model.options import CallOptions
from router.model.plans import Execution, Plan, PlanPreference
from router.model.results import CallResult
from router.model.runs import RunScope
from router.server.mcp_confirming import ConfirmingTools

_UNSETTLED = (ApprovalRequired.code, OutcomeUnknown.code, WorkflowWaiting.code)


@dataclass(kw_only=True)
class WriteNumbers:
    """The numbers that one `run_code` call has given out. It is plain data, since it travels between rounds."""

    used: int = 0
    repeatable: dict[str, int] = field(default_factory=dict)
    """The number of each plan, and of each call that is held or of unknown outcome, by the hash of its request."""
    plans: dict[str, int] = field(default_factory=dict)
    """How often the code has made each plan that writes, by the hash of its goal."""


class NumberedWrites:
    """The toolbox of one `run_code` call. Without an idempotency key, it refuses every write."""

    def __init__(
        self, services: Services, caller: Caller, run: RunScope, key: str | None, numbers: WriteNumbers
    ) -> None:
        self._services = services
        self._context = CallerContext(services, caller, run)
        self._tools = ConfirmingTools(services, caller, run)
        self._read_only_tools = ConfirmingTools(services, caller, replace(run, writes="never"))
        # An `ask` may match only the words of its question. Code has no question, so its words are counted instead.
        self.matches = Toolbox(services, caller, replace(run, ask_id=None)).matches
        self._key = key
        self._numbers = numbers

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tools, name)

    def call_api(
        self, name: str, arguments: Mapping[str, Any] | None = None, **options: Unpack[CallOptions]
    ) -> CallResult:
        if not self._is_write(name):
            return self._read_only_tools.call_api(name, arguments, **options)
        request = self._hash(["call", name, arguments, options.get("issuer")])
        number = self._take_number(name, request)
        options["idempotency_key"] = f"{self._key}/{number}"
        try:
            result = self._tools.call_api(name, arguments, **options)
        except RouterError as error:
            if _may_take_effect(error):
                self._keep_number(number, request)
            else:
                self._give_back(number)
            raise
        self._keep_number(number, request)
        # If the code makes this call again, it means a second write.
        del self._numbers.repeatable[request]
        return result

    def plan(
        self, want: Sequence[str], have: Mapping[str, Any] | None = None, *, prefer: PlanPreference = "cheapest"
    ) -> Plan:
        """Make a plan. Its writes get their keys from its id, so the same code must give it the same id."""
        plan: Plan = self._tools.plan(want, have, prefer=prefer)
        if not self._key or not _writes_of(plan):
            return plan
        goal = self._hash([self._key, plan.want, plan.have])
        self._numbers.plans[goal] = self._numbers.plans.get(goal, 0) + 1
        return replace(plan, id=f"{goal[:32]}-{self._numbers.plans[goal]}")

    def execute(self, plan: Plan | Execution, **options: Any) -> Execution:
        intended = plan.plan if isinstance(plan, Execution) else plan
        if not (writes := _writes_of(intended)):
            return self._read_only_tools.execute(plan, **options)
        request = self._hash(["plan", intended.id, intended.have])
        number = self._take_number(writes[0], request)
        try:
            execution = self._tools.execute(plan, **options)
        except RouterError:
            # The error does not say how far the plan had come.
            self._keep_number(number, request)
            raise
        is_unsettled = any(problem.code in _UNSETTLED for problem in execution.problems)
        if is_unsettled or any(execution.results.get(name) for name in {*writes, *_writes_of(execution.plan)}):
            self._keep_number(number, request)
        else:
            self._give_back(number)
        return execution

    def _is_write(self, name: str) -> bool:
        """Return False for a name that cannot be described. Calling it then gives the reason, and records that."""
        try:
            return bool(self._tools.describe(name).effect == "write")
        except RouterError:
            return False

    def _take_number(self, name: str, request: str) -> int:
        """Return the number of this write. Raises InvalidArguments if earlier code gave that to another write."""
        if not self._key:
            raise InvalidArguments(
                f"{name} is a write, and run_code was given no idempotency_key. Nothing was sent.",
                hint="Call run_code again with an idempotency_key: new random text, such as a UUID.",
            )
        number = self._numbers.repeatable.get(request, self._numbers.used)
        now = to_micros(self._services.clock.now())
        reserve = partial(retried_runs.reserve, request_hash=request, now=now, **self._reservation(number))
        if not self._services.audit.commit(reserve):
            error = InvalidArguments(
                f"Earlier code with this idempotency_key asked for another write at this point. {name} was not sent.",
                hint=(
                    "Keep the earlier writes as they were, in the same order. Otherwise tell the user, and use a "
                    "new key only for code that leaves out the writes that were made."
                ),
            )
            self._context.record_refusal(name, error)
            raise error
        return number

    def _keep_number(self, number: int, request: str) -> None:
        self._numbers.used = max(self._numbers.used, number + 1)
        self._numbers.repeatable[request] = number

    def _give_back(self, number: int) -> None:
        """Free a number, unless an earlier try of the same write has kept it."""
        if number == self._numbers.used:
            self._services.audit.commit(partial(retried_runs.release, **self._reservation(number)))

    def _reservation(self, number: int) -> dict[str, Any]:
        return {"key": f"{self._key}/{number}", "ask_id": self._context.run.ask_id}

    def _hash(self, request: Any) -> str:
        """Hash a request by its real values, since the tokens for them differ from one run to the next."""
        caller = self._context.caller
        real = self._services.gateway.privacy.store.of(caller, self._context.run).unmask(request)
        return self._services.audit.pseudonym(exactjson.content_hash([real, caller.attributes]))


def _writes_of(plan: Plan) -> list[str]:
    return [step.name for step in plan.steps if step.effect == "write"]


def _may_take_effect(error: RouterError) -> bool:
    details = error.details
    was_applied = details.get("applied") or details.get("writes") or details.get("state") == "confirmed"
    return error.code in _UNSETTLED or bool(was_applied)
