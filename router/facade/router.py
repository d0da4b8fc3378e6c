"""`Router`: the entry point, and the administrator's view of a deployment."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence, Set
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Self

from router.admin.keys import ApiKeys
from router.audit import AuditLog
from router.catalog import Version
from router.config.settings import default_home
from router.facade.events import Events
from router.facade.limits import Limits
from router.facade.notebook import Notebook
from router.facade.oversight import Approvals, Suspensions
from router.facade.policies import Policies
from router.facade.review import Review
from router.facade.services import Services
from router.facade.toolbox import Toolbox
from router.facade.workflows import Workflows
from router.model.caller import Caller
from router.model.changes import Diff, ProposedWorkflow, Submission, SyncOutcome, SyncReport
from router.model.clock import Clock
from router.model.errors import InvalidArguments
from router.model.evaluation import Evaluation
from router.model.governance import Approval
from router.model.graph import Serialized
from router.model.moments import Moment
from router.model.notes import EnrichReport
from router.model.options import check_page
from router.model.plans import Plan
from router.model.results import Answer, Api, EmbedReport, InventoryImport, OnboardReport, Operation, Progress, Table
from router.model.runs import RunScope

if TYPE_CHECKING:
    import rdflib

    from router.admin.inventory import Inventory
    from router.client import AsyncToolbox, RemoteRouter
    from router.facade.compliance import Compliance
    from router.facade.editing import Editing
    from router.facade.submissions import Submissions
    from router.ingest.authoring.lint import Lint


class Router:
    """One deployment: its catalog, its gateway and its audit log. Safe to share between threads."""

    def __init__(self, services: Services) -> None:
        self._services = services

    @classmethod
    def open(
        cls, home: str | os.PathLike[str] | None = None, *, variables: bool = True, clock: Clock | None = None
    ) -> Self:
        """Open the folder `home`, or `ROUTER_HOME`, or `.router`. The first use sets it up as `dev`.

        With `variables=False`, only the home's `router.toml` counts and `ROUTER_` variables are ignored.
        """
        folder = default_home() if home is None else Path(home)
        return cls(Services(folder.expanduser().absolute(), variables=variables, clock=clock or Clock()))

    @classmethod
    def connect(
        cls,
        url: str,
        token: str,
        *,
        ca: str | os.PathLike[str] | None = None,
        timeout_s: float = 300,
        connections: int = 32,
    ) -> "RemoteRouter":
        """Connect to a `router serve` as the token's caller. `ca` is a private CA: a PEM file or its text.

        Up to `connections` requests are under way at once, and the rest wait their turn.
        """
        from router.client import RemoteRouter

        return RemoteRouter(url, token, ca=ca, timeout_s=timeout_s, connections=connections)

    @property
    def environment(self) -> str:
        return self._services.settings.environment

    @property
    def audit(self) -> AuditLog:
        return self._services.audit

    @property
    def compliance(self) -> "Compliance":
        from router.facade.compliance import Compliance

        return Compliance(self._services)

    @property
    def inventory(self) -> "Inventory":
        from router.admin.inventory import Inventory
        from router.admin.inventory_queries import ServedCatalog

        services = self._services
        served = ServedCatalog(
            revision=services.catalog.current(),
            catalog=services.catalog,
            settings=services.settings,
            database=services.database,
            audit=services.audit,
            health=services.health,
            clock=services.clock,
            search_view=lambda: services.index.view(),  # Only a search loads the index.
        )
        return Inventory(served)

    @property
    def notes(self) -> Notebook:
        return Notebook(self._services)

    @property
    def policy(self) -> Policies:
        return Policies(self._services)

    @property
    def limits(self) -> Limits:
        return Limits(self._services)

    @property
    def approvals(self) -> Approvals:
        return Approvals(self._services)

    @property
    def suspensions(self) -> Suspensions:
        return Suspensions(self._services)

    @property
    def workflows(self) -> Workflows:
        return Workflows(self._services)

    @property
    def events(self) -> Events:
        return Events(self._services)

    @property
    def review(self) -> Review:
        return Review(self._services)

    @property
    def submissions(self) -> "Submissions":
        from router.facade.submissions import Submissions

        return Submissions(self._services)

    @property
    def editing(self) -> "Editing":
        from router.facade.editing import Editing

        return Editing(self._services)

    @property
    def keys(self) -> ApiKeys:
        services = self._services
        return ApiKeys(services.database, services.audit, services.clock, self.environment)

    def toolbox(self, caller: Caller, *, run_id: str | None = None, trace_id: str | None = None) -> Toolbox:
        """Return the tools, as this caller may use them. It is cheap enough to make for each request.

        `run_id` joins the audit records of one task, and is what a run's budget counts by. Policy remembers what
        was read under it, so never let an agent choose it.
        """
        if not isinstance(caller, Caller):
            raise InvalidArguments("A toolbox needs a Caller.", hint='Pass Caller(agent="advisor").')
        return Toolbox(self._services, caller, RunScope(run_id, trace_id, is_vouched=run_id is not None))

    def async_toolbox(
        self, caller: Caller, *, run_id: str | None = None, trace_id: str | None = None
    ) -> "AsyncToolbox":
        """Return the same tools as `toolbox`, with methods to await."""
        from router.client import AsyncToolbox

        tools = self.toolbox(caller, run_id=run_id, trace_id=trace_id)
        return AsyncToolbox(lambda: tools, self._services.settings.gateway.connections)

    def approve(
        self,
        approval_id: str,
        *,
        actor: str,
        reason: str | None = None,
        roles: Set[str] = frozenset(),
        attributes: Mapping[str, Any] | None = None,
    ) -> Approval:
        """Approve a call that waits, so that it can be resumed once. `approvals` has the rest."""
        return self.approvals.approve(approval_id, actor=actor, reason=reason, roles=roles, attributes=attributes)

    def onboard(
        self,
        source: str | os.PathLike[str],
        *,
        name: str | None = None,
        infer: bool = False,
        actor: str | None = None,
        progress: Progress | None = None,
    ) -> OnboardReport:
        """Add or update the APIs in a spec or manifest (a file or a URL), or in a folder of them.

        `infer` works out manifest entries from each spec, now and at every sync, unless its manifest says otherwise.
        A bad file raises `invalid_spec` and changes nothing; in a folder it is reported, and the rest go in.
        """
        report = self._services.ingester.onboard(
            source, name=name, infer=bool(infer), actor=self._services.require_actor(actor), progress=progress
        )
        self._services.refresh_search()
        return report

    def propose_workflow(
        self, answer: Answer, *, name: str, model: Any = None, actor: str | None = None
    ) -> ProposedWorkflow:
        """Have a model turn the code behind an answer into the workflow `NAME/run`, for a person to review.

        It must give the same answer on that run's replies, and hold no value of that customer's. Nothing is sent.
        Raises `agent_failed` if the configured model, or this smolagents model, writes no such function.
        """
        from router.facade.saving import propose_workflow

        return propose_workflow(self._services, answer, name, model, self._services.require_actor(actor))

    def apply(
        self,
        folder: str | os.PathLike[str],
        *,
        check: bool = False,
        actor: str | None = None,
        progress: Progress | None = None,
    ) -> Submission:
        """Make the catalog match a folder of manifests, policies, limits and ontology. With `check`, only compare."""
        from router.ingest.publish.checkout import apply

        actor = actor if check else self._services.require_actor(actor)
        done = apply(self._services.ingester, folder, check=check, actor=actor, progress=progress)
        if not check:
            self._services.refresh_search()
        return done

    def sync(self, *apis: str, actor: str | None = None, progress: Progress | None = None) -> SyncReport:
        """Read every source again, or those of these APIs. One that fails is reported, and keeps its version."""
        return self._services.scheduler.sync(apis, self._services.require_actor(actor), progress)

    def schedule(
        self,
        stop: threading.Event,
        *,
        actor: str | None = None,
        on_report: Callable[[SyncReport], None] = lambda _: None,
    ) -> None:
        """Sync each source at its times, carry on workflows and erase what is past retention, until `stop` is set."""
        with self._services.delivering_events():
            self._services.scheduler.schedule(stop, self._services.require_actor(actor), on_report)

    def sync_reports(self, *, limit: int = 20, offset: int = 0, id: str | None = None) -> list[SyncReport]:
        """List the reports of past syncs, newest first, or only the one with this id."""
        from router.ingest.publish import sync

        check_page(limit, offset)
        with self._services.database.read() as connection:
            return sync.latest_reports(connection, limit=limit, offset=offset, id=id)

    def sync_outcomes(self, report: SyncReport, *, with_changes: bool = False) -> list[SyncOutcome]:
        """Say what has become of each source that a sync did not find unchanged.

        A proposed version always has its changes. With `with_changes` the others are compared too, which takes longer.
        """
        from router.ingest.publish.sync_outcomes import outcomes_of

        return outcomes_of(self._services.ingester, report, with_changes=with_changes)

    def diff(self, old: str | os.PathLike[str], new: str | os.PathLike[str]) -> Diff:
        """Compare two of: a spec or manifest (a file or a URL), an API's name, or a version such as `finnhub@3`."""
        from router.ingest.publish.diffs import diff

        return diff(self._services.ingester, old, new)

    def draft(
        self,
        spec: str | os.PathLike[str],
        *,
        name: str | None = None,
        file: str | os.PathLike[str] | None = None,
        enrich: bool = False,
        model: Any = None,
    ) -> str:
        """Return a commented manifest for a bare spec. With `file` it is also written there, unless that exists.

        With `enrich` the configured model, or with `model` that smolagents model, suggests further mappings.
        """
        from router.ingest.authoring.manifest_draft import draft_manifest

        ask = None
        if enrich or model is not None:
            from router.facade.enrichment import asker

            ask = asker(self._services, model)
        return draft_manifest(self._services.ingester, spec, name=name, file=file, ask=ask)

    def import_inventory(self, inventory: str | os.PathLike[str], folder: str | os.PathLike[str]) -> InventoryImport:
        """Write or update a manifest in `folder` for each row of a CSV file, or each Backstage `API` entity.

        What was added to a manifest by hand is kept. A bad row is reported, and the rest go in. Nothing is onboarded.
        """
        from router.ingest.authoring.inventory import import_inventory

        return import_inventory(self._services.ingester.new_reader(), inventory, folder)

    def lint(self, source: str | os.PathLike[str], *, progress: Progress | None = None) -> "Lint":
        """Advise on a spec, a manifest or a folder of them. Raises `invalid_spec` if it cannot be read."""
        from router.ingest.authoring.lint import lint

        return lint(self._services.ingester, source, progress)

    def enrich(
        self,
        api: str | Sequence[str] | None = None,
        model: Any = None,
        actor: str | None = None,
        *,
        progress: Progress | None = None,
    ) -> EnrichReport:
        """Have the configured model, or this smolagents model, gloss each operation whose text is new.

        Outside `dev` its notes wait for acceptance. If the model fails, `agent_failed` is raised and
        finished work is kept. `progress` is told how many operations are done, and of how many.
        """
        from router.facade.enrichment import enrich

        return enrich(self._services, api, model, self._services.require_actor(actor), progress)

    def embed(self, progress: Progress | None = None) -> EmbedReport:
        """Download the embedding model if needed, and make the missing vectors."""
        return self._services.embed(progress)

    def evaluate(self, file: str | os.PathLike[str], limit: int = 10, *, caller: Caller | None = None) -> Evaluation:
        """Score `find`, as this caller sees the catalog, on a JSON Lines file of labelled intents."""
        from router.discovery.evaluation import evaluate, read_labelled

        intents = read_labelled(file, self._services.catalog.current())
        tools = self.toolbox(caller or Caller(agent="eval"))
        return evaluate(intents, partial(tools._find, stated={}, is_evaluation=True), limit=limit)

    def apis(self) -> list[Api]:
        """List the APIs that the catalog serves."""
        return self._services.catalog.current().apis()

    def manifest(self, api: str) -> dict[str, Any]:
        """Return the manifest in force of an API, or of a version such as `finnhub@3`, with its inferred entries."""
        from router.ingest.authoring.manifest_text import manifest_data

        return manifest_data(self._version(api).manifest)

    def manifest_text(self, api: str) -> str:
        """Return the same manifest as YAML that can be onboarded, with each inferred entry's evidence as a comment."""
        from router.ingest.authoring.manifest_text import manifest_text

        version = self._version(api)
        return manifest_text(version, self._services.catalog.versions.spec(version.spec_hash))

    def pack_workflows(self, api: str) -> str:
        """Return, as an Arazzo file, the workflows of the standard that an API follows, fitted to its paths."""
        from router.ingest.authoring import pack_workflows

        return pack_workflows.arazzo_text(self._services.ingester, api)

    def onboard_pack_workflows(self, api: str, *, name: str | None = None, actor: str | None = None) -> OnboardReport:
        """Onboard those workflows, with the usual review. Their name in the catalog is `API-workflows` by default."""
        from router.ingest.authoring import pack_workflows

        report = pack_workflows.onboard(self._services.ingester, api, name, self._services.require_actor(actor))
        self._services.refresh_search()
        return report

    def operations(self, api: str | None = None) -> list[Operation]:
        """List the operations of the catalog, or of one API; none if there is no such API."""
        return self._services.catalog.current().operations(api)

    def plan_as_arazzo(self, plan: Plan, name: str) -> str:
        """Return a plan as the YAML of an Arazzo workflow with this name. Typed inputs replace the plan's values."""
        from router.planner.exporting import as_arazzo

        return as_arazzo(plan, self._services.catalog.current(), name)

    def sparql(self, query: str, *, limit: int = 10_000, at: Moment | None = None, reasoning: bool = False) -> Table:
        """Run a read-only query over the whole graph. Common prefixes are predefined."""
        from router.graph import sparql

        return sparql.run(self._services.query_workers.over(self._snapshot(at, reasoning)), query, limit=limit)

    def sparql_serialized(
        self, query: str, accept: str | Sequence[str] = (), *, at: Moment | None = None, reasoning: bool = False
    ) -> Serialized:
        """Return a query's whole answer in the first suitable format of `accept` (names or media types)."""
        from router.graph import sparql

        return sparql.serialize(self._services.query_workers.over(self._snapshot(at, reasoning)), query, accept)

    def export(self, output: IO[bytes], *, format: str = "turtle") -> None:
        """Write the whole graph as `turtle`, `ntriples`, `jsonld` or `rete`."""
        from router.graph import export

        revision = self._services.catalog.current()
        export.write(self._services.snapshots(revision).store(revision), output, format, revision.number)

    def graph(self) -> "rdflib.Graph":
        """Return a copy of the whole graph, ontology included. Changing it changes nothing in the router."""
        from router.graph import export

        revision = self._services.catalog.current()
        return export.to_rdflib(self._services.snapshots(revision).store(revision))

    def close(self) -> None:
        """Seal the audit log, and release the connections, threads and processes."""
        self._services.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _version(self, api: str) -> Version:
        from router.ingest.publish.diffs import stored_version

        catalog = self._services.catalog
        return stored_version(catalog, api) if "@" in str(api) else catalog.current().require(api)

    def _snapshot(self, at: Moment | None, reasoning: bool) -> Path:
        revision = self._services.catalog.at(at)
        return self._services.snapshots(revision).path(revision, reasoning=reasoning)


def services_of(router: Router) -> Services:
    """Return the parts behind a router, for the server to build on. They are not part of the public surface."""
    return router._services
