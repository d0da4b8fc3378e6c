"""The agent's view."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

from router.audit import Event, new_id
from router.catalog import Entry
from router.catalog.lookup import resolve
from router.discovery.describe import describe_capability, describe_entry
from router.facade.services import Services
from router.gateway.call import Call
from router.model.caller import Caller
from router.model.options import CallOptions, checked
from router.model.results import Answer, CallResult, Description, Page, Preview, Selection

if TYPE_CHECKING:
    from router.discovery.gate import Gate
    from router.search.index import View


class Toolbox:
    """What one caller can find and call. Every failure is a `RouterError`."""

    def __init__(self, services: Services, caller: Caller, run_id: str | None = None) -> None:
        self._services = services
        self._caller = caller
        self._run_id = run_id

    def find(
        self,
        intent: str | Sequence[str],
        *,
        limit: int = 10,
        api: str | Sequence[str] | None = None,
        domain: str | Sequence[str] | None = None,
        delivers: str | Sequence[str] | None = None,
        supports: str | Sequence[str] | None = None,
        include_deprecated: bool = False,
        explain: bool = False,
    ) -> Selection:
        """The operations that fit a sentence or a list of needs, best first, each with why.

        Each constraint given must hold. It is met by any of its names, or by a subclass of one.
        """
        from router.discovery.finder import find

        view = self._services.index.view()
        stated = {"api": api, "domain": domain, "delivers": delivers, "supports": supports}
        gate = self._gate(view, stated, include_deprecated)
        selection = find(view, intent, gate, limit=limit, explain=explain)
        details = {
            "candidates": [candidate.operation.id for candidate in selection.candidates],
            "confident": selection.confident,
            "ranker": selection.ranker,
            "constraints": {name: names for name, names in stated.items() if names},
        }
        event = Event(
            kind="find",
            run_id=self._run_id,
            agent=self._caller.agent,
            user=self._caller.user,
            revision=selection.revision,
            details=details,
        )
        return replace(selection, audit_id=self._services.audit.write(event, {"intent": intent}))

    def browse(self, *, domain: str | None = None, api: str | None = None, offset: int = 0) -> Page:
        """The catalog's domains; with `domain`, its APIs; with `api`, its operations. Fifty to a page."""
        from router.discovery.browse import browse

        view = self._services.index.view()
        return browse(view, self._gate(view, {"domain": domain, "api": api}, False), offset)

    def describe(self, name: str, path: str | None = None) -> Description:
        """How to call an operation or capability, in 6,000 characters at most.

        `path`, such as `body.Data` or `reply.items`, asks for one part of a large schema.
        """
        revision = self._services.catalog.current()
        target = resolve(revision, name)
        if isinstance(target, Entry):
            return describe_entry(target, path)
        return describe_capability(target, revision.providers(target.name))

    def call_api(
        self, name: str, arguments: Mapping[str, Any] | None = None, **options: Unpack[CallOptions]
    ) -> CallResult:
        """Call an operation by id, or a capability by name with fallback between its providers.

        Parameters go by name and the request body under `body`. docs/gateway.md describes the options.
        """
        return self._services.gateway.make(self._call(name, arguments, options))

    def dry_run(self, name: str, arguments: Mapping[str, Any] | None = None, **options: Unpack[CallOptions]) -> Preview:
        """The request that `call_api` would send first, with its secrets masked. Nothing is sent or reserved."""
        return self._services.gateway.preview(self._call(name, arguments, options))

    def ask(self, question: str, *, model: Any = None) -> Answer:
        """Have a smolagents CodeAgent answer, with these tools. Its code runs in a sandbox."""
        from router.agent import build_model, run_agent

        settings, run_id = self._services.settings.agent, self._run_id or new_id()
        if model is None:
            key = (
                self._services.credentials.read(settings.credential) if settings.model and settings.credential else None
            )
            model = build_model(settings, key)
        tools = Toolbox(self._services, self._caller, run_id)
        return run_agent(tools, question, model=model, run_id=run_id, settings=settings)

    def _call(self, name: str, arguments: Any, options: CallOptions) -> Call:
        revision = self._services.catalog.current()
        return self._services.gateway.begin(revision, self._caller, name, arguments, checked(options), self._run_id)

    def _gate(self, view: "View", stated: Mapping[str, Any], include_deprecated: bool) -> "Gate":
        from router.discovery.constraints import expand
        from router.discovery.gate import Gate
        from router.graph.eligibility import Constraints

        constraints = Constraints(
            environment=self._services.settings.environment,
            today=self._services.clock.now().date(),
            required=expand(stated, view.revision),
            include_deprecated=include_deprecated,
        )
        return Gate(view, constraints)
