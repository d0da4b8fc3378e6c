"""Evidence that the public key alone can verify: a period's records as JSON Lines, or a page with chosen records."""

import hashlib
import html
import os
import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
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
from router.store.files import replacing

_PAGE = 500
_PURPOSE = b"router bundle 1\n"
_PAGE_PURPOSE = b"router evidence page 1\n"
_PAGE_SIGNATURE = re.compile(rb"<!-- signature ([0-9a-f]{128}) -->")
_PROOF_START, _PROOF_END = '<pre id="proof">', "</pre>"
_MISMATCH = "The records do not match the checkpoint: they were changed, moved or left out."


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
    subject: str | None = None
    """For an evidence page, what it is about, such as `call ID`. A page covers no period."""


class _Header(msgspec.Struct, kw_only=True):
    bundle: Literal[1]
    since: datetime | None
    until: datetime | None
    made_at: datetime
    position: int
    """With `hash`, where the chain stood before the first line."""
    hash: str
    checkpoint: Checkpoint


class Line(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A record of the period, the digest of one that lies among them, or the closing signature."""

    seq: Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)] = 0
    record: msgspec.Raw = msgspec.Raw()
    digest: str = ""
    signature: str = ""

    def extend(self, head: bytes) -> bytes:
        """Return the chain's hash after this record."""
        body = bytes(self.record)
        return chain.extend(head, self.seq, chain.digest(body) if body else bytes.fromhex(self.digest))


class Excerpt(msgspec.Struct, kw_only=True):
    """A part of the chain that ends at a checkpoint."""

    position: int
    """With `hash`, where the chain stood before the first line."""
    hash: str
    lines: list[Line]
    checkpoint: Checkpoint

    def reaches_checkpoint(self) -> bool:
        head = bytes.fromhex(self.hash)
        for line in self.lines:
            head = line.extend(head)
        return (self.position + len(self.lines), head.hex()) == (self.checkpoint.size, self.checkpoint.hash)


class _PageProof(msgspec.Struct, kw_only=True):
    page: Literal[1]
    subject: str
    made_at: datetime
    excerpts: Annotated[Sequence[Excerpt], msgspec.Meta(min_length=1)]


_LINE = msgspec.json.Decoder(Line)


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
    with replacing(output) as file:
        _write_signed(file, signer, _lines(connection, header, within))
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


def _write_signed(file: BinaryIO, signer: CheckpointSigner, lines: Iterator[_Header | Line]) -> None:
    content = hashlib.sha256()
    for line in lines:
        file.write(text := msgspec.json.encode(line) + b"\n")
        content.update(text)
    file.write(msgspec.json.encode(Line(signature=signer.sign(_PURPOSE + content.digest()))) + b"\n")


def embedded(subject: str, now: datetime, excerpts: Sequence[Excerpt]) -> str:
    """Return the HTML element in which a page carries its records."""
    proof = msgspec.json.encode(_PageProof(page=1, subject=subject, made_at=now, excerpts=excerpts))
    return f"{_PROOF_START}{html.escape(proof.decode(), quote=False)}{_PROOF_END}"


def signed_page(signer: CheckpointSigner, page: bytes) -> bytes:
    """Return a page with a last line that signs everything before it."""
    signature = signer.sign(_PAGE_PURPOSE + hashlib.sha256(page).digest())
    return page + f"\n<!-- signature {signature} -->\n".encode()


def verify_bundle(file: str | os.PathLike[str], public_key: str | bytes) -> Bundle:
    """Check a bundle or an evidence page against one or more public keys in PEM form. It needs no home."""
    keys = chain.read_public_keys(public_key)
    try:
        with Path(file).open("rb") as stream:
            is_page = stream.peek().removeprefix(BOM_UTF8).startswith(b"<")
            return _verified_page(stream.read(), keys) if is_page else _verified(stream, keys)
    except OSError as error:
        hint = "Name a file that `router audit bundle` or `router audit explain --html` wrote."
        raise InvalidArguments(f"{file} cannot be read: {error.strerror}.", hint=hint) from None
    except (ValueError, RecursionError) as error:
        return Bundle(ok=False, fault=f"The file is damaged, or is not an audit bundle: {error}.")


def _span(
    connection: Connection, signer: CheckpointSigner, head: Checkpoint, within: ColumnElement[bool]
) -> tuple[int, str, Checkpoint, int]:
    """Return the position and hash before the period, the first checkpoint after it, and its number of records."""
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


def _lines(connection: Connection, header: _Header, within: ColumnElement[bool]) -> Iterator[_Header | Line]:
    yield header
    links, size = audit_links.c, header.checkpoint.size
    query = select(links.seq, audit_records.c.body, within).order_by(links.position)
    query = query.join_from(audit_links, audit_records, links.seq == audit_records.c.seq)
    for start in range(header.position, size, _PAGE):
        page = query.where(links.position.between(start + 1, min(start + _PAGE, size)))
        for seq, body, shown in connection.execute(page).all():
            yield Line(seq=seq, record=msgspec.Raw(body)) if shown else Line(seq=seq, digest=chain.digest(body).hex())


def _verified(stream: BinaryIO, keys: list[Ed25519PublicKey]) -> Bundle:
    header = msgspec.json.decode(text := stream.readline(), type=_Header)
    content, checkpoint = hashlib.sha256(text), header.checkpoint
    if (key := next(filter(checkpoint.is_signed_by, keys), None)) is None:
        return Bundle(ok=False, fault="The bundle's checkpoint was not signed with this key.")
    head, size, count, line = bytes.fromhex(header.hash), header.position, 0, Line()
    for text in stream:
        line = msgspec.json.decode(text, type=Line)
        if line.signature:
            break
        content.update(text)
        head, size, count = line.extend(head), size + 1, count + bool(line.record)
    if (size, head.hex()) != (checkpoint.size, checkpoint.hash):
        return Bundle(ok=False, fault=_MISMATCH)
    # The chain alone would let a record be swapped for its digest, or the period be misstated.
    if stream.read(1) or not chain.is_signed(key, line.signature, _PURPOSE + content.digest()):
        return Bundle(ok=False, fault="The bundle was changed after it was signed.")
    period: dict[str, Any] = {name: getattr(header, name) for name in ("since", "until", "made_at", "checkpoint")}
    return Bundle(ok=True, records=count, **period)


def _verified_page(content: bytes, keys: list[Ed25519PublicKey]) -> Bundle:
    # Mail and Git may change line ends or add a byte order mark, and neither changes what a browser shows.
    page, _, last_line = content.removeprefix(BOM_UTF8).replace(b"\r\n", b"\n").rstrip().rpartition(b"\n")
    if not (signature := _PAGE_SIGNATURE.fullmatch(last_line)):
        return Bundle(ok=False, fault="The page does not end in its signature: it was changed, or saved by a browser.")
    text = page.decode().partition(_PROOF_START)[2].partition(_PROOF_END)[0]
    proof = msgspec.json.decode(html.unescape(text), type=_PageProof)
    checkpoints = [excerpt.checkpoint for excerpt in proof.excerpts]
    if (key := next((key for key in keys if all(one.is_signed_by(key) for one in checkpoints)), None)) is None:
        return Bundle(ok=False, fault="The page's checkpoints were not signed with this key.")
    if not all(excerpt.reaches_checkpoint() for excerpt in proof.excerpts):
        return Bundle(ok=False, fault=_MISMATCH)
    if not chain.is_signed(key, signature[1].decode(), _PAGE_PURPOSE + hashlib.sha256(page).digest()):
        return Bundle(ok=False, fault="The page was changed after it was signed.")
    count = sum(bool(line.record) for excerpt in proof.excerpts for line in excerpt.lines)
    return Bundle(ok=True, records=count, made_at=proof.made_at, checkpoint=checkpoints[-1], subject=proof.subject)
