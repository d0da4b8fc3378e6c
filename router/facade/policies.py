"""The administrator's view of policy: `router.policy`."""

import os
from collections.abc import Mapping
from typing import Any

from router.catalog import Entry
from router.catalog.lookup import resolve
from router.exact.exactjson import storable
from router.facade.services import Services
from router.gateway.preparation import prepare, why_unavailable
from router.model.call_context import EMPTY_CONTEXT, CallContext
from router.model.caller import Caller
from router.model.errors import Denied, InvalidArguments
from router.model.governance import Decision, PolicyReport
from router.model.moments import Moment
from router.model.runs import RunScope
from router.policy import CallerAccess, Policy, mismatches, rules
from router.privacy import classes_in

Source = str | os.PathLike[str]


class Policies:
    """The Cedar rules of the catalog. A draft is a `.cedar` file, or a folder of them."""

    def __init__(self, services: Services) -> None:
        self._services = services

    def files(self, *, at: Moment | None = None) -> Mapping[str, str]:
        """Return the rules in force now, or at a revision or date, by file name. Empty until some are loaded."""
        return self._services.catalog.at(at).policies() or {}

    def load(self, draft: Source, *, actor: str | None = None) -> PolicyReport:
        """Validate the draft, and put it in the place of all the rules. Outside `dev` that waits for review."""
        actor, files = self._services.require_actor(actor), rules.read_files(draft)
        policy, warnings = self._validated(files)
        done = self._services.ingester.load_policies(files, actor=actor)
        self._services.refresh_search()
        return PolicyReport(
            revision=done.revision,
            proposal=done.proposal,
            rules=tuple(rule.name for rule in policy.rules),
            warnings=warnings,
        )

    def check(
        self,
        caller: Caller,
        operation: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        draft: Source | None = None,
        context: CallContext = EMPTY_CONTEXT,
        run_id: str | None = None,
    ) -> Decision:
        """Decide one call, by the rules in force or by a draft. Nothing is sent or recorded.

        The run is taken to have read what `context` says, and what the audit log shows under `run_id`.
        """
        revision, environment = self._services.catalog.current(), self._services.settings.environment
        policy = None if draft is None else self._validated(rules.read_files(draft))[0]
        if not isinstance(caller, Caller) or not isinstance(arguments, Mapping | None):
            raise InvalidArguments("A check takes a Caller, an id, and a mapping of arguments.")
        if not isinstance(context, CallContext):
            raise InvalidArguments("`context` must be a CallContext.", hint="Import it from router.types.")
        if run_id is not None:
            context |= self._services.run_memory.recall(caller, RunScope(run_id, is_vouched=True), revision)
        if storable(arguments):
            context |= CallContext(carries=classes_in(arguments))
        if not isinstance(entry := resolve(revision, operation), Entry):
            hint = "Name one of the operations that provide it; `router describe` lists them."
            raise InvalidArguments(f"{operation} is a capability, and each provider is decided alone.", hint=hint)
        access = CallerAccess(revision, caller, environment, draft=policy)
        facts: Mapping[str, Any] = {}
        now = self._services.clock.now()
        if access.sees_entry(entry) and (
            entry.config.facts or arguments or why_unavailable(entry, environment, now.date())
        ):
            try:
                facts = prepare(entry, access, arguments or {}, now).facts
            except Denied as error:
                return Decision(verdict="denied", rules=(), reason=error.message.rstrip("."))
        return access.decide(entry, facts, context)

    def _validated(self, files: Mapping[str, str]) -> tuple[Policy, tuple[str, ...]]:
        environment = self._services.settings.environment
        policy = Policy(files, environment)
        return policy, tuple(mismatches.draft_warnings(policy.rules, self._services.catalog.current(), environment))
