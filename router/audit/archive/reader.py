"""Reading a call's records back from the archive, together with those still in the database."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from itertools import chain, dropwhile, takewhile
from pathlib import Path
from typing import Any

from router.audit import rows
from router.audit.archive import files
from router.audit.archive.files import Archive, ArchiveFile, DamagedFile
from router.audit.chain import CheckpointSigner
from router.audit.records import Record
from router.model.errors import AuditUnavailable, NotFound
from router.store.database import Database


class ArchiveReader:
    """Answers the queries that gather one call's story, and so reads only the files near it.

    A query by id reads the files that may hold that id. Any other reads those in which an id was found, and their
    neighbours if they are at hand. So the story of a recent call reads no file.
    """

    def __init__(
        self, live: Callable[..., Iterator[Record]], database: Database, signer: CheckpointSigner, folder: Path
    ) -> None:
        self._live, self._database, self._signer, self._folder = live, database, signer, folder
        with database.read() as connection:
            self._listed = files.listed(connection)
        self._used: set[int] = set()
        self._places: dict[str, tuple[datetime, int]] = {}

    def records(self, *, before: str | None = None, newest_first: bool = False, **filters: Any) -> Iterator[Record]:
        """Yield what `AuditLog.records` would have, had nothing been archived."""
        archived = self._archived({name: value for name, value in filters.items() if value is not None})
        if before in self._places:
            earlier = [record for record in archived if self._places[record.id] < self._places[before]]
            return reversed(earlier) if newest_first else iter(earlier)
        # While a file's records are being deleted, some are in both places.
        known = {record.id for record in archived}
        # The log would refuse a period that is wholly archived.
        until = filters.pop("until", None)
        live = self._live(before=before, newest_first=newest_first, **filters)
        if until and newest_first:
            live = dropwhile(lambda record: record.at >= until, live)
        elif until:
            live = takewhile(lambda record: record.at < until, live)
        live = (record for record in live if record.id not in known)
        return chain(live, reversed(archived)) if newest_first else chain(archived, live)

    def include(self, record_ids: Iterable[str]) -> None:
        """Have later queries read the files that may hold these records. Raises NotFound if one is missing."""
        for name in record_ids:
            holding = {index for index, row in enumerate(self._listed) if row.lowest_id <= name <= row.highest_id}
            if self._used.isdisjoint(holding):
                self._archived({"record_id": name})

    def _archived(self, filters: Mapping[str, Any]) -> list[Record]:
        name = filters.get("call_id") or filters.get("record_id")
        found, missing = [], None
        for index, row in enumerate(self._listed):
            is_near = not self._used.isdisjoint((index - 1, index, index + 1))
            if row.lowest_id <= name <= row.highest_id if name else is_near:
                try:
                    matches = self._scan(Archive.of(row), name, filters)
                except NotFound as error:
                    missing = error
                    continue
                found += matches
                self._used.update([index] if name and matches else [])
        if name and missing:
            raise missing
        return found

    def _scan(self, archive: Archive, name: str | None, filters: Mapping[str, Any]) -> list[Record]:
        with self._database.read() as connection:
            file = ArchiveFile.of(connection, self._signer, self._folder, archive)
        found, needle = [], name.encode() if name and name.replace("-", "").isalnum() else b""
        try:
            for seq, body, _ in file.read():
                if needle in body and _matches(record := _parsed(body, file), filters):
                    found.append(record)
                    self._places[record.id] = record.at, seq
        except DamagedFile as error:
            raise AuditUnavailable(str(error), hint="Restore it from a copy.") from None
        return found


def _parsed(body: bytes, file: ArchiveFile) -> Record:
    try:
        return rows.parse_record(body)
    except AuditUnavailable:
        raise DamagedFile(f"The archive {file.path} is not the file that was written.") from None


def _matches(record: Record, filters: Mapping[str, Any]) -> bool:
    for name, wanted in filters.items():
        if name in ("since", "until"):
            passes = (record.at >= wanted) == (name == "since")
        else:
            value = getattr(record, "id" if name == "record_id" else name)
            passes = value in wanted if isinstance(wanted, tuple) else value == wanted
        if not passes:
            return False
    return True
