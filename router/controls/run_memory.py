"""What policy remembers of a run: the APIs that it has read from, and their classifications."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import lru_cache

from router.audit import AuditLog, Record
from router.audit.reads import READING, Reader, ReadLog
from router.catalog import Catalog, Entry, Revision
from router.catalog.ids import pinned_id
from router.config.settings import PolicySettings
from router.model.call_context import CallContext
from router.model.caller import Caller
from router.model.clock import SECOND, Clock, from_micros, to_micros
from router.model.runs import RunScope
from router.policy.entities import classifications_read
from router.store.database import Database

_Source = tuple[str, int, int]
"""An operation, its version, and the revision that it was read under."""


class RunMemory:
    """Recalls what a run has read, from the audit log, so that it holds across replicas and changes of the rules."""

    def __init__(self, database: Database, catalog: Catalog, settings: PolicySettings, clock: Clock) -> None:
        self._log = ReadLog(database)
        self._catalog = catalog
        self._clock = clock
        self._window_micros = int(settings.run_window.seconds * SECOND)
        self._classified_then = lru_cache(maxsize=4096)(self._classifications_when_read)

    def recall(self, caller: Caller, run: RunScope, revision: Revision) -> CallContext:
        """Return what has been read before a call that begins now."""
        reads = [
            read
            for reader in _readers(caller.agent, caller.user, run.id, is_vouched=run.is_vouched)
            for read in self._log.reads(reader, since=0 if reader.run_id else self.window_start(self._clock.now()))
        ]
        return self.context_of({(read.operation, read.version, read.revision) for read in reads}, revision)

    def window_start(self, moment: datetime) -> int:
        return max(to_micros(moment) - self._window_micros, 0)

    def context_of(self, sources: Iterable[_Source], revision: Revision) -> CallContext:
        """An operation counts as it was classified when it was read, and as it is in `revision`."""
        classifications: set[str] = set()
        apis = set()
        for source in sources:
            operation = source[0]
            classifications.update(self._classified_then(*source), _classifications(revision.entry(operation)))
            apis.add(operation.partition("/")[0])
        return CallContext(classifications=classifications, apis=apis)

    def _classifications_when_read(self, operation: str, version: int, revision: int) -> tuple[str, ...]:
        return tuple(_classifications(self._catalog.at(revision).entry(pinned_id(operation, version))))


class PastRuns:
    """Works out what had been read before calls of a period, for those whose records do not say.

    Each run's records are gone through once, however many of its calls are asked about.
    """

    def __init__(self, memory: RunMemory, audit: AuditLog, since: datetime | None, until: datetime | None) -> None:
        self._memory = memory
        self._audit = audit
        self._since = since and from_micros(memory.window_start(since))
        self._until = until and until + timedelta(microseconds=1)
        self._sources_by_call = lru_cache(maxsize=4096)(self._follow)

    def before(self, record: Record, revision: Revision) -> CallContext:
        """Return what had been read when the record's call began."""
        is_vouched = record.run_id is not None and record.details.get("run_vouched", True)
        readers = _readers(record.agent or "", record.user, record.run_id, is_vouched=is_vouched)
        sources = {source for reader in readers for source in self._sources_by_call(reader).get(record.call_id, ())}
        return self._memory.context_of(sources, revision)

    def _follow(self, reader: Reader) -> dict[str | None, frozenset[_Source]]:
        records = self._audit.records(
            run_id=reader.run_id,
            agent=reader.agent,
            user=reader.user,
            kind=(*READING, "refusal"),
            since=None if reader.run_id else self._since,
            until=self._until,
        )
        last_read: dict[_Source, int] = {}
        by_call: dict[str | None, frozenset[_Source]] = {}
        shared: dict[frozenset[_Source], frozenset[_Source]] = {}
        for record in records:
            if reader.agent and record.user != reader.user:
                continue
            start = 0 if reader.run_id else self._memory.window_start(record.at)
            sources = frozenset(source for source, at in last_read.items() if at >= start)
            # The calls that gather one list all begin with the first of them.
            for call_id in (record.call_id, *record.details.get("parts", {}).values()):
                by_call.setdefault(call_id, shared.setdefault(sources, sources))
            if record.kind in READING and record.operation:
                last_read[record.operation, record.version or 0, record.revision or 0] = to_micros(record.at)
        return by_call


def _readers(agent: str, user: str | None, run_id: str | None, *, is_vouched: bool) -> list[Reader]:
    """Say whose reads count. A run id that the caller may have chosen can add to them, and never takes any away."""
    if is_vouched:
        return [Reader(run_id=run_id)]
    in_run = [Reader(run_id=run_id, agent=agent, user=user)] if run_id else []
    return [Reader(agent=agent, user=user), *in_run]


def _classifications(entry: Entry | None) -> list[str]:
    return classifications_read(entry.config) if entry else []
