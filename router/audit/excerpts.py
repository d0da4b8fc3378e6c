"""Proof that chosen records are in the log: the parts of the chain that lead from them to a checkpoint."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import msgspec
from sqlalchemy import Connection, func, select

from router.audit import chain, rows
from router.audit.archive import files
from router.audit.archive.checks import ArchiveVerifier
from router.audit.archive.files import Archive, ArchiveFile, DamagedFile
from router.audit.bundles import Excerpt, Line
from router.audit.chain import Checkpoint, CheckpointSigner
from router.audit.log import AuditLog
from router.audit.records import Record
from router.audit.verification import Verifier
from router.keyring import Keyring
from router.model.errors import AuditUnavailable
from router.runtime.batches import batches
from router.store.audit_tables import audit_checkpoints, audit_links, audit_records
from router.store.database import Database

_PAGE = 500


@dataclass(frozen=True)
class Proof:
    excerpts: Sequence[Excerpt]
    positions: Mapping[str, int]
    """Each record's place in the chain, by its id."""
    signer: CheckpointSigner
    """Whose key signed the checkpoints. It must sign the page too, even if the keys are rotated meanwhile."""


def prove(audit: AuditLog, database: Database, records: Sequence[Record], now: datetime) -> Proof:
    """Seal the log and cut the excerpts. Raises AuditUnavailable unless the chain holds each record as it is given."""
    audit.seal()
    keys, signer = audit.keys.pinned(), audit.signer
    with database.snapshot() as connection:
        return _Prover(connection, keys, signer, audit.archives.folder, now).prove(records)


class _Prover:
    """Cuts excerpts from one snapshot of the log. It checks them first, since they are about to be signed."""

    def __init__(
        self, connection: Connection, keys: Keyring, signer: CheckpointSigner, folder: Path, now: datetime
    ) -> None:
        self._connection, self._keys, self._signer, self._folder, self._now = connection, keys, signer, folder, now
        self._wanted: dict[str, Record] = {}
        self._positions: dict[str, int] = {}
        self._rests_on_retired_key = False

    def prove(self, records: Sequence[Record]) -> Proof:
        self._wanted = {record.id: record for record in records}
        live = list(self._live())
        archived = list(self._archived())
        if missing := self._wanted.keys() - self._positions.keys():
            raise _fault(f"Record {min(missing)} is not in the chain as it was written.")
        if self._rests_on_retired_key:
            self._verify_whole_log(with_archives=bool(archived))
        return Proof([*archived, *live], self._positions, self._signer)

    def _live(self) -> Iterator[Excerpt]:
        links, ids, places = audit_links.c, list(self._wanted), list[int]()
        for page in batches(ids, _PAGE):
            query = select(links.position).join_from(audit_records, audit_links, links.seq == audit_records.c.seq)
            places += self._connection.scalars(query.where(audit_records.c.id.in_(page)))
        covered = 0
        for place in sorted(places):
            if place > covered:
                yield (excerpt := self._up_to_checkpoint(place))
                covered = excerpt.checkpoint.size

    def _up_to_checkpoint(self, place: int) -> Excerpt:
        """Return the chain from one record to the checkpoint that sealed it. Other records appear as digests."""
        links, checkpoint = audit_links.c, self._checkpoint_from(place)
        link = self._connection.scalar(select(links.hash).where(links.position == place - 1))
        previous = link or files.signed_hash(self._connection, self._signer, place - 1) or b""
        query = select(links.position, links.seq, audit_records.c.body).order_by(links.position)
        query = query.join_from(audit_links, audit_records, links.seq == audit_records.c.seq)
        lines = [
            Line(seq=seq, record=msgspec.Raw(body))
            if self._is_wanted(body, position)
            else Line(seq=seq, digest=chain.digest(body).hex())
            for position, seq, body in self._connection.execute(
                query.where(links.position.between(place, checkpoint.size))
            )
            if isinstance(body, bytes)
        ]
        signed = self._signer.signed_again(checkpoint)
        excerpt = Excerpt(position=place - 1, hash=previous.hex(), lines=lines, checkpoint=signed)
        if not excerpt.reaches_checkpoint():
            raise _fault(f"Records {place} to {checkpoint.size} do not match the checkpoint that sealed them.")
        return excerpt

    def _archived(self) -> Iterator[Excerpt]:
        for row in files.listed(self._connection):
            sought = [name for name in self._wanted if row.lowest_id <= name <= row.highest_id]
            if sought := [name for name in sought if name not in self._positions]:
                try:
                    yield from self._in_file(Archive.of(row), sought)
                except DamagedFile as error:
                    raise _fault(str(error)) from None

    def _in_file(self, archive: Archive, ids: Sequence[str]) -> list[Excerpt]:
        """A file has only a checkpoint at its end. So it is checked whole, and each record gets a new one."""
        self._checkpoint_from(archive.size)
        file = ArchiveFile.of(self._connection, self._signer, self._folder, archive)
        found, previous, sought = [], file.before or b"", set(ids)
        for position, (seq, body, head) in enumerate(file.read(), archive.start + 1):
            if _id_in(body) in sought and self._is_wanted(body, position):
                lines = [Line(seq=seq, record=msgspec.Raw(body))]
                signed = self._signer.checkpoint(position, head, self._now)
                found.append(Excerpt(position=position - 1, hash=previous.hex(), lines=lines, checkpoint=signed))
            previous = head
        return found

    def _is_wanted(self, body: bytes, position: int) -> bool:
        wanted = self._wanted.get(_id_in(body))
        if wanted is None or wanted != rows.parse_record(body):
            return False
        self._positions[wanted.id] = position
        return True

    def _checkpoint_from(self, place: int) -> Checkpoint:
        size = audit_checkpoints.c.size
        nearest = select(func.min(size)).where(size >= place).scalar_subquery()
        row = self._connection.execute(select(audit_checkpoints).where(size == nearest)).first()
        if row is None or (checkpoint := self._signer.stored(row)) is None:
            raise _fault(f"No genuine checkpoint signs record number {place}.")
        self._rests_on_retired_key |= self._keys.current().is_retired(checkpoint.key_id)
        return checkpoint

    def _verify_whole_log(self, *, with_archives: bool) -> None:
        """Anyone may hold a retired key, so what it signed counts only if a trusted checkpoint follows."""
        found = Verifier(self._connection, self._keys, self._signer).run(self._now)
        in_files = ArchiveVerifier(self._connection, self._keys, self._signer, self._folder, None)
        if fault := in_files.added_to(found, read_all=with_archives).fault:
            raise _fault(fault.message)


class _Named(msgspec.Struct):
    id: str


def _id_in(body: bytes) -> str:
    try:
        return msgspec.json.decode(body, type=_Named).id
    except (ValueError, RecursionError):
        return ""


def _fault(cause: str) -> AuditUnavailable:
    hint = "Run `router audit verify`. Keep a copy of the database as it is, then restore it from a backup."
    return AuditUnavailable(f"No evidence is signed for a log with a fault. {cause}", hint=hint)
