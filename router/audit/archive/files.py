"""The archive's files, and the database's list of them. Each file is a bundle of the next part of the chain."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, select

from router.audit import bundles, chain
from router.audit.chain import CheckpointSigner
from router.model.clock import from_micros
from router.model.errors import NotFound
from router.store.archive_tables import audit_archives
from router.store.audit_tables import audit_checkpoints


@dataclass(frozen=True, kw_only=True)
class Archive:
    """One file of archived records."""

    file: str
    """Its name in the archive's folder."""
    sha256: str
    records: int
    size: int
    """The place of its last record in the chain."""
    since: datetime
    until: datetime
    """Just after its newest record."""

    @property
    def start(self) -> int:
        """How many records come before its first."""
        return self.size - self.records

    @classmethod
    def of(cls, row: Any) -> "Archive":
        period = {"since": from_micros(row.since), "until": from_micros(row.until)}
        return cls(file=row.file, sha256=row.sha256, records=row.records, size=row.size, **period)


class DamagedFile(Exception):
    """A file is not the one that was archived. The message says so in a sentence."""


def listed(connection: Connection) -> list[Any]:
    return list(connection.execute(select(audit_archives).order_by(audit_archives.c.size)))


def signed_hash(connection: Connection, signer: CheckpointSigner, size: int) -> bytes | None:
    """Return the hash of the chain's first `size` records, if a genuine checkpoint gives it."""
    if size == 0:
        return chain.START
    row = connection.execute(select(audit_checkpoints).where(audit_checkpoints.c.size == size)).first()
    checkpoint = row and signer.stored(row)
    return bytes.fromhex(checkpoint.hash) if checkpoint else None


@dataclass(frozen=True)
class ArchiveFile:
    """A file, with the signed hashes of the chain before and after its records."""

    archive: Archive
    path: Path
    before: bytes | None
    after: bytes | None

    @classmethod
    def of(cls, connection: Connection, signer: CheckpointSigner, folder: Path, archive: Archive) -> "ArchiveFile":
        ends = (signed_hash(connection, signer, size) for size in (archive.start, archive.size))
        return cls(archive, folder / Path(archive.file).name, *ends)

    def read(self) -> Iterator[tuple[int, bytes, bytes]]:
        """Yield each record's `seq` and body, and the chain's hash there. Trust none until the last has come."""
        damaged = DamagedFile(f"The archive {self.path} is not the file that was written.")
        if self.before is None or self.after is None:
            raise DamagedFile(
                f"A checkpoint at one end of the archive {self.path} is missing, or its signature is not valid."
            )
        head, content = self.before, hashlib.sha256()
        try:
            with self.path.open("rb") as stream:
                content.update(stream.readline())
                for line in stream:
                    content.update(line)
                    seq, body = bundles.record_in(line)
                    if body:
                        head = chain.extend(head, seq, chain.digest(body))
                        yield seq, body, head
        except OSError as error:
            period = f"{self.archive.since:%F %T} to {self.archive.until:%F %T} UTC"
            message = f"The archive of {period} cannot be read from {self.path}: {error.strerror}."
            hint = "Put the file back, or point `audit.archive_folder` at the folder that has it."
            raise NotFound(message, hint=hint) from None
        except (ValueError, RecursionError):
            raise damaged from None
        if (head, content.hexdigest()) != (self.after, self.archive.sha256):
            raise damaged
