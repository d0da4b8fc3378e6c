"""`router.audit.archives`: moving old records to files, listing those, and saying what a query cannot see."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import func, select

from router.audit import feed
from router.audit.archive import files, needs
from router.audit.archive.files import Archive
from router.audit.archive.mover import Mover
from router.audit.archive.reader import ArchiveReader
from router.audit.archive.stubs import Stubs
from router.audit.queries import checked_micros
from router.config.settings import Settings, require_actor
from router.model.clock import Clock, from_micros
from router.model.errors import Conflict, InvalidArguments, NotFound
from router.store.archive_tables import audit_archives
from router.store.audit_tables import SEALED, UNSEALED, audit_records
from router.store.database import Database

if TYPE_CHECKING:
    from router.audit.log import AuditLog

_WHERE_TO_LOOK = "`router audit archives` lists the files, and `router audit explain` reads a call from them."


@dataclass(frozen=True, kw_only=True)
class ArchiveReport:
    """What one run of archiving did, or in a dry run would do."""

    records: int
    files: tuple[Archive, ...] = ()
    stopped: str | None = None
    """Why records from before the given time are still in the database, if the router still needs them."""


class Archives:
    """The files that hold the oldest part of the chain."""

    def __init__(self, log: "AuditLog", database: Database, clock: Clock, settings: Settings, folder: Path) -> None:
        self._log, self._database, self._clock, self._settings = log, database, clock, settings
        self.folder = folder
        self.stubs = Stubs(database, log.keys)

    def add(self, until: datetime, *, actor: str | None = None, dry_run: bool = False) -> ArchiveReport:
        """Move the sealed records from before `until` to files. It is safe to interrupt, and to repeat."""
        if checked_micros(until) is None:
            raise InvalidArguments("Archiving needs the time at which to stop.", hint="Give `until`.")
        actor, now = require_actor(self._settings.environment, actor), self._clock.now()
        with self._database.exclusive("archive") as is_taken:
            if not is_taken:
                raise Conflict("Another process is archiving the log.", hint="Wait for it to end, then archive again.")
            self._log.seal()
            unsettled = self._log.unsettled()
            with self._database.read() as connection:
                limit = needs.limit(connection, self._settings, until=until, now=now, unsettled=unsettled)
                done = feed.archived_size(connection)
            if dry_run:
                return ArchiveReport(records=max(limit.size - done, 0), stopped=limit.why)
            made = tuple(Mover(self._log, self._database, self._log.signer, self.folder, actor).run(limit))
        return ArchiveReport(records=sum(archive.records for archive in made), files=made, stopped=limit.why)

    def list(self) -> Sequence[Archive]:
        """Return the files, oldest first."""
        with self._database.read() as connection:
            return [Archive.of(row) for row in files.listed(connection)]

    def reader(self) -> ArchiveReader:
        """Return a reader for one call's records, wherever they are."""
        live = partial(self._log.records, mark_damaged=True)
        return ArchiveReader(live, self._database, self._log.signer, self.folder)

    def notice(self, since: datetime | None = None) -> str | None:
        """Return a sentence for whoever queries from this time on, if some of that period is archived."""
        end = self._end()
        if end is None or (since is not None and since >= end):
            return None
        return f"Records up to {end:%F %T} UTC are archived, and are not included. {_WHERE_TO_LOOK}"

    def refuse_if_archived(self, until: datetime | None) -> None:
        """Raise NotFound if a period that ends at this time is wholly archived."""
        if until is None or (end := self._end()) is None:
            return
        with self._database.read() as connection:
            earlier = select(audit_records.c.seq).where(audit_records.c.at < checked_micros(until)).limit(1)
            is_gone = all(connection.scalar(earlier.where(part)) is None for part in (SEALED, UNSEALED))
        if is_gone:
            raise NotFound(f"That period is archived, as are the records up to {end:%F %T} UTC.", hint=_WHERE_TO_LOOK)

    def _end(self) -> datetime | None:
        with self._database.read() as connection:
            end = connection.scalar(select(func.max(audit_archives.c.until)))
        return None if end is None else from_micros(end)
