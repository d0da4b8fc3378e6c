"""The parts of one open router. Two routers in one process share nothing."""

import logging
import math
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from router.admin.database import ping
from router.audit import AuditLog
from router.catalog import Catalog, Revision
from router.config.settings import DEV, Settings, create_home, load_settings, require_actor
from router.controls.health import Health
from router.controls.run_memory import RunMemory
from router.credentials import Credentials, open_transport
from router.gateway.gateway import Gateway
from router.gateway.recording import recent_outcomes
from router.keyring import Keyring
from router.model.clock import Clock, to_micros
from router.model.errors import InvalidSpec, ModelUnavailable
from router.model.results import EmbedReport, Progress
from router.runtime import forks
from router.runtime.forks import per_process
from router.store import schema
from router.store.database import Database

if TYPE_CHECKING:
    from router.agent.transcripts import Transcripts
    from router.events.dispatcher import Dispatcher
    from router.graph.snapshots import Snapshots
    from router.graph.sparql import QueryWorkers
    from router.ingest.publish.onboarding import Ingester
    from router.ingest.publish.scheduler import SyncScheduler
    from router.search.embedders import Embedder
    from router.search.index import SearchIndex, SearchView
    from router.workflows.runner import Runner
    from router.workflows.turn import CodeTask

_log = logging.getLogger("router.search")
P = ParamSpec("P")
T = TypeVar("T")


class Services:
    """Builds and owns the parts of one open router.

    Search, the graph and ingest are loaded when first used: opening and calling need none of them.

    A part that has locks, threads or processes is made by `per_process`, so that a forked child gets its own.
    """

    def __init__(
        self,
        home: Path,
        *,
        variables: bool,
        clock: Clock,
        settings: Settings | None = None,
        catalog: Catalog | None = None,
    ) -> None:
        """`settings` and `catalog` take the place of the home's own, for a trial."""
        self.home = home
        self.clock = clock
        self.settings = settings = settings or load_settings(home, variables=variables)
        create_home(home, settings.environment)
        self._lazy: dict[str, Any] = {}
        self._make_lock()
        forks.register(self, in_child=Services._make_lock)
        with ExitStack() as stack:
            url = settings.database_url or Database.url_in(home)
            self.database = Database(url, lock_timeout_s=settings.lock_timeout_s)
            stack.callback(self.database.close)
            deployment = schema.prepare(self.database, settings.environment, clock)
            self._cache = home / "cache" / deployment.uuid
            self.transport = open_transport(settings, clock, home)
            stack.callback(self.transport.close)
            self.catalog = catalog or Catalog(self.database)
            self.dispatcher: Dispatcher | None = None
            wake = self._wake_dispatcher if settings.all_destinations else None
            self.credentials = per_process(Credentials, settings, self.transport, clock, home)
            stack.callback(self.credentials.close)
            keys = Keyring(self.credentials.root_store(), self.database)
            self.audit = per_process(
                AuditLog,
                self.database,
                keys,
                clock,
                origin=deployment.uuid,
                settings=settings,
                home=home,
                on_append=wake,
            )
            stack.callback(self.audit.close)
            self.health = per_process(Health, settings.gateway, clock, partial(recent_outcomes, self.audit))
            self.run_memory = RunMemory(self.database, self.catalog, settings.policy, clock)
            self.gateway = Gateway(
                settings=settings,
                database=self.database,
                audit=self.audit,
                credentials=self.credentials,
                transport=self.transport,
                health=self.health,
                clock=clock,
                workflows=lambda: self.workflows,
            )
            if settings.all_destinations:
                self.dispatcher = self._open_dispatcher()
                stack.callback(self.dispatcher.close)
            self._stack = stack.pop_all()

    @property
    def index(self) -> "SearchIndex":
        from router.search.index import SearchIndex

        return self._once(
            "index", SearchIndex, self._cache / "search", self.catalog.current, self.database, self._embedder
        )

    @property
    def query_workers(self) -> "QueryWorkers":
        from router.graph.sparql import QueryWorkers

        return self._once("query-workers", QueryWorkers, self.settings.graph)

    @property
    def ingester(self) -> "Ingester":
        from router.ingest.load.endpoints import Endpoints
        from router.ingest.load.grants import Grants
        from router.ingest.load.reader import SourceReader
        from router.ingest.publish.comparison import Comparer
        from router.ingest.publish.onboarding import Ingester
        from router.ingest.publish.publisher import Publisher

        comparer = Comparer(self.catalog, self.settings.environment)
        connect = Endpoints(self.transport, self.credentials, self.settings).connect
        return Ingester(
            home=self.home,
            settings=self.settings,
            database=self.database,
            catalog=self.catalog,
            publisher=Publisher(
                database=self.database,
                catalog=self.catalog,
                audit=self.audit,
                comparer=comparer,
                clock=self.clock,
                may_grant=Grants(self.catalog, self.settings).is_within_bounds,
            ),
            new_reader=partial(SourceReader, self.transport, self.settings.ingest, self.credentials.read, connect),
            clock=self.clock,
        )

    @cached_property
    def workflows(self) -> "Runner":
        from router.facade.context import CallerContext
        from router.model.runs import RunScope
        from router.workflows.runner import Runner
        from router.workflows.store import RunStore
        from router.workflows.turn import TurnServices

        store = RunStore(self.database, self.audit, self.clock)
        services = TurnServices(
            gateway=self.gateway,
            settings=self.settings.gateway,
            now=store.now,
            sleep=self.clock.sleep,
            run_code=_run_code,
        )
        return Runner(store, services, lambda caller: CallerContext(self, caller, RunScope()).access())

    @property
    def scheduler(self) -> "SyncScheduler":
        from router.ingest.publish.scheduler import SyncScheduler

        return SyncScheduler(
            ingester=self.ingester,
            audit=self.audit,
            refresh_search=self.refresh_search,
            run_workflows=lambda should_stop: self.workflows.run_due(should_stop),
        )

    def view_at(self, revision: Revision) -> "SearchView":
        """Return the search view of a revision. Earlier revisions share one index, moved to the one asked for."""
        from router.search.index import SearchIndex

        if (view := self.index.view()).revision.number == revision.number:
            return view
        with closing(SearchIndex(self._cache / "search-at", lambda: revision, self.database, self._embedder)) as index:
            return index.view()

    def snapshots(self, revision: Revision, *, whole: bool = True) -> "Snapshots":
        """Return the graph's cache. Callers' views and earlier revisions have their own, to never evict today's."""
        from router.graph.snapshots import Snapshots

        if not whole:
            return self._once("views", Snapshots, self._cache / "graph-views", self.settings.graph.views_kept)
        name = "graph" if revision.number == self.catalog.current().number else "graph-at"
        return self._once(name, Snapshots, self._cache / name)

    @property
    def exported_files(self) -> "Snapshots":
        """The cache of the `.rete` files that the server offers, one for each view."""
        from router.graph.snapshots import Snapshots

        return self._once("graph-files", Snapshots, self._cache / "graph-files", self.settings.graph.views_kept)

    @property
    def transcripts(self) -> "Transcripts":
        from router.agent.transcripts import Transcripts

        return self._once("transcripts", Transcripts)

    def require_actor(self, actor: str | None) -> str | None:
        """Return the name of the person who acts, or raise Denied. Only `dev` allows no name."""
        return require_actor(self.settings.environment, actor)

    def refresh_search(self) -> None:
        """Bring the index up to a new revision. That is published already, so a failing model is only a warning."""
        self.index.view()
        try:
            report = self.index.embed(download=self.settings.environment == DEV, for_s=self.settings.search.embed_for_s)
        except ModelUnavailable as error:
            _log.warning("%s %s", error.message, error.hint)
            return
        if report.missing and self.settings.search.embed_for_s:
            _log.warning("%d APIs are ranked by their words until `router embed` makes their vectors.", report.missing)

    def delivering_events(self) -> AbstractContextManager[None]:
        """Within the block, deliver the events of every process, and not only while this one writes records."""
        return self.dispatcher.running() if self.dispatcher else nullcontext()

    def check_database(self) -> None:
        """Raise StoreUnavailable if the database does not answer."""
        ping(self.database)

    def language_model(self) -> Any:
        """Build the model named under [agent], with its current credential. Raises InvalidSettings if none is named."""
        from router.agent.models import build_model

        settings = self.settings.agent
        key = self.credentials.read(settings.credential) if settings.model and settings.credential else None
        return build_model(settings, key, self.transport.network)

    def embed(self, progress: Progress | None) -> EmbedReport:
        return self.index.embed(download=True, for_s=math.inf, progress=progress)

    def close(self) -> None:
        self._stack.close()

    def _open_dispatcher(self) -> "Dispatcher":
        from router.events import cursors
        from router.events.alert_scanner import AlertScanner
        from router.events.delivery import Delivery
        from router.events.dispatcher import Dispatcher
        from router.events.notices import Notices
        from router.events.posting import Poster

        destinations = self.settings.all_destinations
        cursors.begin(self.database, [one.name for one in destinations], to_micros(self.clock.now()))
        shared: dict[str, Any] = {"database": self.database, "audit": self.audit, "clock": self.clock}
        notices = Notices(self.database, self.catalog)
        poster = Poster(self.transport, self.credentials.read, self.settings.environment)
        deliveries = [Delivery(destination=one, notices=notices, poster=poster, **shared) for one in destinations]
        scanner = AlertScanner(settings=self.settings, catalog=self.catalog, **shared)
        return per_process(Dispatcher, deliveries, scanner, self.audit)

    def _wake_dispatcher(self) -> None:
        if self.dispatcher:
            self.dispatcher.wake()

    def _embedder(self, download: bool) -> "Embedder | None":
        from router.search.embedders import load_embedder

        settings = self.settings.search
        return load_embedder(
            settings,
            home=self.home,
            transport=self.transport,
            api_key=lambda: self.credentials.read(settings.credential) if settings.credential else None,
            download=download,
        )

    def _make_lock(self) -> None:
        self._lock = threading.RLock()

    def _once(self, name: str, kind: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        with self._lock:
            if name not in self._lazy:
                self._lazy[name] = per_process(kind, *args, **kwargs)
                self._stack.callback(self._lazy[name].close)
            return self._lazy[name]  # type: ignore[no-any-return]


def _run_code(task: "CodeTask") -> dict[str, Any]:
    """Run a workflow's Python body. The sandbox is loaded only now, since most workflows have none."""
    from router.agent.bodies import BodyFailed, Host, run_body

    host = Host(call=task.call, matches=task.matches)
    try:
        return run_body(task.code, task.inputs, host, now=task.started_at, seed=task.seed, timeout_s=task.timeout_s)
    except BodyFailed as failure:
        hint = "Check the inputs. If they are right, correct the code and onboard the workflow again."
        raise InvalidSpec(f"Its code ended with {failure.summary}.", hint=hint) from None
