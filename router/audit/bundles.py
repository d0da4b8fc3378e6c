"""Evidence for a period: a file of JSON lines that the public key alone can verify."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Literal

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from sqlalchemy import ColumnElement, Connection, and_, func, select, true

from router.audit import chain
from router.audit.chain import Checkpoint, CheckpointSigner
from router.audit.queries import checked_micros
from router.model.errors import InvalidArguments
from router.store.audit_tables import SEALED, audit_checkpoints, audit_links, audit_records

_PAGE = 500
_PURPOSE = b"router bundle 1\n"


@dataclass(frozen=True, kw_only=True)
class Bundle:
    """A summary of a bundle that was written or verified. If it is not `ok`, only `fault` is given."""

    ok: bool
    fault: str | None = None
    records: int = 0
    since: datetime | None = None
    until: datetime | None = None
    made_at: datetime | None = None
    checkpoint: Checkpoint | None = None


class _Header(msgspec.Struct, kw_only=True):
    bundle: Literal[1]
    since: datetime | None
    until: datetime | None
    made_at: datetime
    position: int
    """With `hash`, where the chain stood before the first line."""
    hash: str
    checkpoint: Checkpoint


class _Line(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A record of the period, the digest of one that lies among them, or the closing signature."""

    seq: Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)] = 0
    record: msgspec.Raw = msgspec.Raw()
    digest: str = ""
    signature: str = ""


_LINE = msgspec.json.Decoder(_Line)


def write(
    connection: Connection,
    signer: CheckpointSigner,
    head: Checkpoint,
    output: Path,
    *,
    since: datetime | None,
    until: datetime | None,
    now: datetime,
) -> Bundle:
    """Write a period's bundle. The connection's snapshot must have been verified, since this signs what it reads."""
    at, start, end = audit_records.c.at, checked_micros(since), checked_micros(until)
    within = and_(true() if start is None else at >= start, true() if end is None else at < end)
    position, previous, checkpoint, count = _span(connection, signer, head, within)
    checkpoint = signer.signed_again(checkpoint)
    period: dict[str, Any] = {"since": since, "until": until, "made_at": now, "checkpoint": checkpoint}
    header = _Header(bundle=1, position=position, hash=previous, **period)
    partial = output.parent / f".{output.name}.{os.urandom(4).hex()}"
    try:
        with partial.open("xb") as file:
            _write_signed(file, signer, _lines(connection, header, within))
        partial.replace(output)
    except OSError as error:
        hint = "Name a file in a folder that exists and can be written to."
        raise InvalidArguments(f"{output} cannot be written: {error.strerror}.", hint=hint) from None
    finally:
        if os.path.lexists(partial):
            partial.unlink()
    return Bundle(ok=True, records=count, **period)


def write_part(
    connection: Connection,
    signer: CheckpointSigner,
    file: BinaryIO,
    start: tuple[int, bytes],
    end: Checkpoint,
    period: tuple[datetime, datetime],
) -> None:
    """Write every record between a size and hash of the chain and a checkpoint. They must have been verified."""
    (position, previous), (since, until), end = start, period, signer.signed_again(end)
    header = _Header(
        bundle=1, position=position, hash=previous.hex(), since=since, until=until, made_at=end.at, checkpoint=end
    )
    _write_signed(file, signer, _lines(connection, header, true()))


def record_in(line: bytes) -> tuple[int, bytes]:
    """Return the `seq` and the body in a line after the header. The body is empty if the line is not a record."""
    found = _LINE.decode(line)
    return found.seq, bytes(found.record)


def _write_signed(file: BinaryIO, signer: CheckpointSigner, lines: Iterator[_Header | _Line]) -> None:
    content = hashlib.sha256()
    for line in lines:
        file.write(text := msgspec.json.encode(line) + b"\n")
        content.update(text)
    file.write(msgspec.json.encode(_Line(signature=signer.sign(_PURPOSE + content.digest()))) + b"\n")


def verify_bundle(file: str | os.PathLike[str], public_key: str | bytes) -> Bundle:
    """Check a bundle against one or more public keys in PEM form. It needs no home and no database."""
    keys = chain.read_public_keys(public_key)
    try:
        with Path(file).open("rb") as stream:
            return _verified(stream, keys)
    except OSError as error:
        hint = "Name a file that `router audit bundle` wrote."
        raise InvalidArguments(f"{file} cannot be read: {error.strerror}.", hint=hint) from None
    except (ValueError, RecursionError) as error:
        return Bundle(ok=False, fault=f"The file is damaged, or is not an audit bundle: {error}.")


def _span(
    connection: Connection, signer: CheckpointSigner, head: Checkpoint, within: ColumnElement[bool]
) -> tuple[int, str, Checkpoint, int]:
    """The link before the period, the first checkpoint after it, and how many records it has."""
    links, size = audit_links.c, audit_checkpoints.c.size
    extent = select(func.min(links.position), func.max(links.position), func.count())
    extent = extent.join_from(audit_records, audit_links, links.seq == audit_records.c.seq)
    first, last, count = connection.execute(extent.where(SEALED, within)).one()
    if not count:
        return head.size, head.hash, head, 0
    link = connection.scalar(select(links.hash).where(links.position == first - 1))
    # The link is gone if its record was archived, but then a checkpoint stays.
    previous = link.hex() if link else connection.scalar(select(audit_checkpoints.c.hash).where(size == first - 1))
    row = connection.execute(select(audit_checkpoints).where(size >= last).order_by(size).limit(1)).one()
    return first - 1, previous or chain.START.hex(), signer.stored(row) or head, count


def _lines(connection: Connection, header: _Header, within: ColumnElement[bool]) -> Iterator[_Header | _Line]:
    yield header
    links, size = audit_links.c, header.checkpoint.size
    query = select(links.seq, audit_records.c.body, within).order_by(links.position)
    query = query.join_from(audit_links, audit_records, links.seq == audit_records.c.seq)
    for start in range(header.position, size, _PAGE):
        page = query.where(links.position.between(start + 1, min(start + _PAGE, size)))
        for seq, body, shown in connection.execute(page).all():
            yield _Line(seq=seq, record=msgspec.Raw(body)) if shown else _Line(seq=seq, digest=chain.digest(body).hex())


def _verified(stream: BinaryIO, keys: list[Ed25519PublicKey]) -> Bundle:
    header = msgspec.json.decode(text := stream.readline(), type=_Header)
    content, checkpoint = hashlib.sha256(text), header.checkpoint
    if (key := next(filter(checkpoint.is_signed_by, keys), None)) is None:
        return Bundle(ok=False, fault="The bundle's checkpoint was not signed with this key.")
    head, size, count, line = bytes.fromhex(header.hash), header.position, 0, _Line()
    for text in stream:
        line = msgspec.json.decode(text, type=_Line)
        if line.signature:
            break
        content.update(text)
        body = bytes(line.record)
        head = chain.extend(head, line.seq, chain.digest(body) if body else bytes.fromhex(line.digest))
        size, count = size + 1, count + bool(body)
    if (size, head.hex()) != (checkpoint.size, checkpoint.hash):
        return Bundle(ok=False, fault="The records do not match the checkpoint: they were changed, moved or left out.")
    # The chain alone would let a record be swapped for its digest, or the period be misstated.
    if stream.read(1) or not chain.is_signed(key, line.signature, _PURPOSE + content.digest()):
        return Bundle(ok=False, fault="The bundle was changed after it was signed.")
    period: dict[str, Any] = {name: getattr(header, name) for name in ("since", "until", "made_at", "checkpoint")}
    return Bundle(ok=True, records=count, **period)
