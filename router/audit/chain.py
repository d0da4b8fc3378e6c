"""The hash chain, and the signed checkpoints that fix it."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import msgspec
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from router.exact import exactjson
from router.keyring import Key, KeySet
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
    """Signs for one deployment, with its current signing key, and checks what any of its keys signed."""

    def __init__(self, key_set: KeySet, origin: str) -> None:
        self.origin = origin
        self._key_set, self.key_id = key_set, key_set.signing.id
        self._private = _private_key(key_set.signing)
        self.public = self._private.public_key()
        self._public_keys = {self.key_id: self.public}

    def pem(self, *, retired: bool = False) -> str:
        """Return the public keys, newest first."""
        form = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        keys = self._key_set.all("signing", retired=retired)
        return "".join(_private_key(key).public_key().public_bytes(*form).decode() for key in keys)

    def public_of(self, key_id: str) -> Ed25519PublicKey | None:
        """Return the public half of one of the deployment's signing keys, even a retired one."""
        if key_id not in self._public_keys and (key := self._key_set.find("signing", key_id)):
            self._public_keys[key_id] = _private_key(key).public_key()
        return self._public_keys.get(key_id)

    def has_signed(self, checkpoint: Checkpoint) -> bool:
        key = self.public_of(checkpoint.key_id)
        return checkpoint.origin == self.origin and key is not None and checkpoint.is_signed_by(key)

    def sign(self, message: bytes) -> str:
        return self._private.sign(message).hex()

    def checkpoint(self, size: int, head: bytes, at: datetime) -> Checkpoint:
        draft = Checkpoint(origin=self.origin, size=size, hash=head.hex(), at=at, key_id=self.key_id, signature="")
        return replace(draft, signature=self.sign(_statement(draft)))

    def signed_again(self, checkpoint: Checkpoint) -> Checkpoint:
        """Return a verified checkpoint under the current key, so that one key verifies the file that holds it."""
        return self.checkpoint(checkpoint.size, bytes.fromhex(checkpoint.hash), checkpoint.at)

    def stored(self, row: Any) -> Checkpoint | None:
        """Return the checkpoint in this row, or None if this deployment did not sign it."""
        try:
            found = Checkpoint(**row._asdict() | {"origin": self.origin, "at": from_micros(row.at)})
        except (TypeError, OverflowError):
            return None
        return found if self.has_signed(found) else None


def _private_key(key: Key) -> Ed25519PrivateKey:
    return Ed25519PrivateKey.from_private_bytes(key.derive("signing"))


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


def read_public_keys(pem: str | bytes) -> list[Ed25519PublicKey]:
    """Read one public key in PEM form, or several in a row."""
    text = pem.decode(errors="replace") if isinstance(pem, bytes) else pem
    blocks = re.findall(r"-----BEGIN [^-]+-----[^-]+-----END [^-]+-----", text) if isinstance(text, str) else []
    return [_read_public_key(block) for block in blocks or [text]]


def _read_public_key(pem: str | bytes) -> Ed25519PublicKey:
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
