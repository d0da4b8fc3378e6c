"""One key, and the set of keys that is in force at one moment."""

import hmac
import os
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, get_args

import msgspec
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

ID_LENGTH = 16
Purpose = Literal["encryption", "authentication", "signing", "search", "naming"]
PURPOSES: tuple[Purpose, ...] = get_args(Purpose)


class Key:
    """One secret, with an id that reveals nothing about it."""

    def __init__(self, secret: bytes) -> None:
        self._deriving = hmac.new(secret, digestmod="sha256")
        self._authenticating = hmac.new(self.derive("mac"), digestmod="sha256")
        self.id = self.derive("id").hex()[:ID_LENGTH]

    def mac(self, label: bytes, message: bytes) -> bytes:
        return _digest(self._authenticating, label + b"\0" + message)

    def derive(self, label: str) -> bytes:
        return _digest(self._deriving, label.encode())

    def encrypt(self, owner: str, plaintext: bytes) -> bytes:
        nonce = os.urandom(12)
        return nonce + self._cipher(owner).encrypt(nonce, plaintext, None)

    def decrypt(self, owner: str, ciphertext: bytes) -> bytes:
        return self._cipher(owner).decrypt(ciphertext[:12], ciphertext[12:], None)

    def _cipher(self, owner: str) -> AESGCM:
        # A key for each row: random nonces under one key are safe for only about four billion messages.
        return AESGCM(self.derive(f"values {owner}"))


def _digest(keyed: hmac.HMAC, message: bytes) -> bytes:
    """Copying a keyed state spares OpenSSL looking up the algorithm and keying it again."""
    state = keyed.copy()
    state.update(message)
    return state.digest()


@dataclass(frozen=True, kw_only=True)
class KeyInfo:
    """What may be shown of a key."""

    id: str
    purpose: Literal["root"] | Purpose
    state: Literal["current", "earlier", "retired", "next"]
    created_at: datetime | None = None
    """None for a root key, and for the key that was made with the database."""


class StoredKey(msgspec.Struct, frozen=True, kw_only=True):
    purpose: Purpose
    secret: bytes
    created_at: datetime | None = None
    is_retired: bool = False

    def __repr__(self) -> str:
        return f"<{self.purpose} key>"


class Contents(msgspec.Struct, frozen=True, kw_only=True):
    """What the root key encrypts. It is one value, so no key can be added, dropped or revived without the root."""

    version: int = 0
    keys: tuple[StoredKey, ...]
    """Oldest first. A search key comes before the encryption keys whose values it indexes."""
    is_retiring: bool = False
    next_root: str | None = None
    """A root key that is made, and waits to be copied to the replicas."""
    former_roots: tuple[str, ...] = ()

    @classmethod
    def first(cls, root_secret: bytes) -> "Contents":
        """Until the first rotation, the root key serves every purpose."""
        return cls(keys=tuple(StoredKey(purpose=purpose, secret=root_secret) for purpose in reversed(PURPOSES)))


class KeySet:
    """The keys of one version of the keyring. `latest` is called to look for a key that this version lacks."""

    def __init__(self, root_id: str, contents: Contents, latest: Callable[[], "KeySet"]) -> None:
        self.root_id, self.contents, self._latest = root_id, contents, latest
        self._keys: dict[Purpose, dict[str, Key]] = {purpose: {} for purpose in PURPOSES}
        self._retired: set[str] = set()
        self._indexed_by: dict[str, Key] = {}
        newest: dict[Purpose, Key] = {}
        for stored in contents.keys:
            key = newest[stored.purpose] = Key(stored.secret)
            self._keys[stored.purpose][key.id] = key
            if stored.is_retired:
                self._retired.add(key.id)
            if stored.purpose == "encryption":
                self._indexed_by[key.id] = newest["search"]
        self.encryption, self.authentication = newest["encryption"], newest["authentication"]
        self.signing, self.naming = newest["signing"], newest["naming"]
        self._last_match = self.authentication

    def find(self, purpose: Purpose, key_id: str) -> Key | None:
        """Return a key, even a retired one, or None if the deployment never had it."""
        return self._keys[purpose].get(key_id) or self._latest()._keys[purpose].get(key_id)

    def all(self, purpose: Purpose, *, retired: bool = False) -> list[Key]:
        """Return the keys of a purpose, newest first."""
        return [key for key in reversed(self._keys[purpose].values()) if retired or key.id not in self._retired]

    def is_retired(self, key_id: str) -> bool:
        return key_id in self._retired

    def search_key(self, encryption_id: str | None = None) -> Key:
        """Return the key that indexes the values under an encryption key, by default the current one."""
        key_id = encryption_id or self.encryption.id
        return self._indexed_by.get(key_id) or self._latest()._indexed_by[key_id]

    def is_authentic(self, label: bytes, message: bytes, mac: object, *, retired: bool = False) -> bool:
        """Say whether an authentication key made this MAC. A retired one counts only if asked for."""
        if not isinstance(mac, bytes):
            return False
        # A MAC does not name its key, but neighbouring rows nearly always share one.
        key: Key | None = self._last_match
        if not (key and hmac.compare_digest(mac, key.mac(label, message))):
            key = self._key_that_made(label, message, mac) or self._latest()._key_that_made(label, message, mac)
        if key is None:
            return False
        self._last_match = key
        return retired or key.id not in self._retired

    def stamp(self, digest: str) -> str:
        """Add a MAC to a keyed hash, so that whoever has only the naming key cannot store one of their own."""
        return f"{digest}:{self.authentication.mac(b'stamp', digest.encode()).hex()}"

    def unstamp(self, stamped: str) -> str | None:
        """Return the hash, or None if its MAC is invalid or retired. The first release stored hashes without one."""
        digest, _, mac = stamped.partition(":")
        if not mac:
            return None if self._retired else digest
        try:
            return digest if self.is_authentic(b"stamp", digest.encode(), bytes.fromhex(mac)) else None
        except ValueError:
            return None

    def describe(self) -> list[KeyInfo]:
        """List the root keys, and then each purpose's keys, newest first."""
        contents = self.contents
        found = [KeyInfo(id=contents.next_root, purpose="root", state="next")] if contents.next_root else []
        found.append(KeyInfo(id=self.root_id, purpose="root", state="current"))
        found += [KeyInfo(id=root, purpose="root", state="retired") for root in reversed(contents.former_roots)]
        for purpose in PURPOSES:
            for age, stored in enumerate(key for key in reversed(contents.keys) if key.purpose == purpose):
                found.append(
                    KeyInfo(
                        id=Key(stored.secret).id,
                        purpose=purpose,
                        state="retired" if stored.is_retired else "earlier" if age else "current",
                        created_at=stored.created_at,
                    )
                )
        return found

    def _key_that_made(self, label: bytes, message: bytes, mac: bytes) -> Key | None:
        keys = self.all("authentication", retired=True)
        return next((key for key in keys if hmac.compare_digest(mac, key.mac(label, message))), None)
