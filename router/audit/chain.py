"""The hash chain, and the signed checkpoints that fix it."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import msgspec
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from router.audit.keys import AuditKey
from router.exact import exactjson
from router.model.clock import from_micros, to_micros
from router.model.errors import InvalidArguments

START = bytes(32)
"""The hash of a chain without records."""


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """A signed statement that the first `size` records of the deployment `origin` have this hash."""

    origin: str
    size: int
    hash: str
    at: datetime
    key_id: str
    signature: str

    def is_signed_by(self, key: Ed25519PublicKey) -> bool:
        return self.at.tzinfo is not None and is_signed(key, self.signature, _statement(self))


class CheckpointSigner:
    """Signs for one deployment, with a key derived from its audit key."""

    def __init__(self, key: AuditKey, origin: str) -> None:
        self.origin = origin
        self._key_id = key.id
        self._private = Ed25519PrivateKey.from_private_bytes(key.derive("signing"))
        self.public = self._private.public_key()

    def pem(self) -> str:
        return self.public.public_bytes(
            serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        ).decode()

    def sign(self, message: bytes) -> str:
        return self._private.sign(message).hex()

    def checkpoint(self, size: int, head: bytes, at: datetime) -> Checkpoint:
        draft = Checkpoint(origin=self.origin, size=size, hash=head.hex(), at=at, key_id=self._key_id, signature="")
        return replace(draft, signature=self.sign(_statement(draft)))

    def stored(self, row: Any) -> Checkpoint | None:
        """Return the checkpoint in this row, or None if this deployment did not sign it."""
        try:
            found = Checkpoint(**row._asdict() | {"origin": self.origin, "at": from_micros(row.at)})
        except (TypeError, OverflowError):
            return None
        return found if found.is_signed_by(self.public) else None


def digest(body: bytes) -> bytes:
    return hashlib.sha256(b"\0" + body).digest()


def extend(head: bytes, seq: int, record_digest: bytes) -> bytes:
    return hashlib.sha256(b"\1" + head + seq.to_bytes(8, signed=True) + record_digest).digest()


def is_signed(key: Ed25519PublicKey, signature: str, message: bytes) -> bool:
    try:
        key.verify(bytes.fromhex(signature), message)
    except (InvalidSignature, ValueError, TypeError):
        return False
    return True


def read_checkpoint(given: Checkpoint | Mapping[str, Any] | str | bytes) -> Checkpoint:
    try:
        return msgspec.json.decode(given if isinstance(given, str | bytes) else exactjson.dumps(given), type=Checkpoint)
    except (ValueError, TypeError, RecursionError) as error:
        hint = "Give what `router audit checkpoint` printed."
        raise InvalidArguments(f"The checkpoint cannot be read: {error}.", hint=hint) from None


def read_public_key(pem: str | bytes) -> Ed25519PublicKey:
    try:
        key = serialization.load_pem_public_key(pem.encode() if isinstance(pem, str) else pem)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        hint = "Give what `router audit public-key` printed."
        raise InvalidArguments("The key is not an Ed25519 public key in PEM form.", hint=hint)
    return key


def _statement(signed: Checkpoint) -> bytes:
    at = to_micros(signed.at)
    return f"router checkpoint 1\n{signed.origin}\n{signed.size}\n{signed.hash}\n{at}\n{signed.key_id}\n".encode()
