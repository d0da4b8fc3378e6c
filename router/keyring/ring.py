"""The keyring: every purpose's keys, kept in the database under the root key, and read again as they change."""

import copy
import math
import os
import time
from contextlib import suppress
from typing import Any

import msgspec
from cryptography.exceptions import InvalidTag
from sqlalchemy import Connection, select, update

from router.exact import exactjson, typed
from router.keyring.keys import ID_LENGTH, Contents, Key, KeySet
from router.keyring.stores import RootStore
from router.model.errors import AuditUnavailable, StoreUnavailable
from router.store.database import Database
from router.store.statements import Statement
from router.store.tables import deployment

LEASE_S = 1.0
"""How long a process uses the keys that it has read before it looks for newer ones."""

_READ = Statement(select(deployment.c.key_id, deployment.c.keyring))
_OWNER = "keyring"
_RESTORE = "It was changed after it was written. Restore the database from a backup."


class Keyring:
    """One process's view of the keys. It takes no lock, so a fork or an interrupt leaves it usable."""

    def __init__(self, store: RootStore, database: Database) -> None:
        self.store, self._database = store, database
        self._roots: dict[str, bytes] = {}
        self._loaded: tuple[tuple[Any, ...], KeySet] | None = None
        self._good_until = self._asked_until = 0.0
        with database.read() as connection:
            named = connection.scalar(select(deployment.c.key_id))
        if not named:
            self._make_first()

    def current(self, connection: Connection | None = None) -> KeySet:
        """Return the keys in force. Given a writing transaction, they are never older than the lease."""
        loaded, now = self._loaded, time.monotonic()
        if loaded and now < self._good_until:
            return loaded[1]
        if connection is not None or loaded is None:
            return self.latest(connection)
        # Only one thread reads the keys again. Threads that already hold a connection could otherwise drain the pool.
        if now >= self._asked_until:
            self._asked_until = now + LEASE_S
            with suppress(StoreUnavailable):
                return self.latest()
        return loaded[1]

    def latest(self, connection: Connection | None = None) -> KeySet:
        """Read the keys from the database now."""
        asked_at = time.monotonic()
        row = tuple((self._database.fetch(_READ) if connection is None else _READ.rows(connection))[0])
        if self._loaded is None or row != self._loaded[0]:
            found = self._opened(*row)
            if self._loaded is None or _follows(found, self._loaded[1]):
                self._loaded = row, found
        self._good_until = asked_at + LEASE_S
        return self._loaded[1]

    def pinned(self) -> "Keyring":
        """Return a view for reading a snapshot, in which keys that are retired later still count."""
        self.current()
        view = copy.copy(self)
        view._good_until = math.inf
        return view

    @property
    def naming(self) -> Key:
        """The key of pseudonyms. It never changes, so it needs no lease."""
        return (self._loaded[1] if self._loaded else self.latest()).naming

    def get(self, key_id: str) -> Key:
        """Return an encryption key, even a retired one."""
        if (key := self.current().find("encryption", key_id)) is None:
            raise AuditUnavailable("A value names a key that this deployment never had.", hint=_RESTORE)
        return key

    def encrypt(self, owner: str, value: Any, connection: Connection | None = None) -> bytes:
        """Encrypt a value for the row named `owner`. It comes back with its types."""
        value = typed.normalised(value)
        return self.encrypt_bytes(owner, exactjson.dumps([value, list(typed.marks(value))]), connection)

    def encrypt_bytes(self, owner: str, plaintext: bytes, connection: Connection | None = None) -> bytes:
        key = self.current(connection).encryption
        return key.id.encode() + key.encrypt(owner, plaintext)

    def decrypt(self, owner: str, encrypted: bytes, *, from_caller: bool = False) -> Any:
        """Decrypt a value. One `from_caller` is refused if its key is retired, since anyone may have that key."""
        if from_caller and self.current().is_retired(encrypted[:ID_LENGTH].decode(errors="replace")):
            raise AuditUnavailable(f"The value of {owner} is under a retired key.", hint="Ask for a new one.")
        return typed.restored(*exactjson.loads(self.decrypt_bytes(owner, encrypted)))

    def decrypt_bytes(self, owner: str, encrypted: bytes) -> bytes:
        try:
            return self.get(encrypted[:ID_LENGTH].decode()).decrypt(owner, encrypted[ID_LENGTH:])
        except (InvalidTag, ValueError):
            raise AuditUnavailable(f"The stored value of {owner} cannot be read.", hint=_RESTORE) from None

    def make_root(self) -> str:
        """Save a new root key, prove that it can be read back, and return its id."""
        secret = os.urandom(32)
        self.store.save(key_id := Key(secret).id, secret)
        self.check_root(key_id)
        return key_id

    def check_root(self, key_id: str) -> None:
        """Raise AuditUnavailable unless the store has this root key now."""
        self._roots[key_id] = self._read_root(key_id)

    def replace(self, connection: Connection, root_id: str, contents: Contents) -> bool:
        """Store `contents` as the next version, in the caller's transaction. Returns False if another came first."""
        stored = connection.execute(select(deployment.c.key_id, deployment.c.keyring).with_for_update()).one()
        if self._opened(*stored).contents.version != contents.version:
            return False
        contents = msgspec.structs.replace(contents, version=contents.version + 1)
        wrapped = Key(self._root(root_id)).encrypt(_OWNER, msgspec.json.encode(contents))
        connection.execute(update(deployment).values(key_id=root_id, keyring=wrapped))
        return True

    def _opened(self, root_id: str, wrapped: bytes | None) -> KeySet:
        secret = self._root(root_id)
        if wrapped is None:
            return KeySet(root_id, Contents.first(secret), self.latest)
        try:
            contents = msgspec.json.decode(Key(secret).decrypt(_OWNER, wrapped), type=Contents)
        except (InvalidTag, ValueError, TypeError):
            raise AuditUnavailable("The keyring cannot be read.", hint=_RESTORE) from None
        return KeySet(root_id, contents, self.latest)

    def _root(self, key_id: str) -> bytes:
        if key_id not in self._roots:
            self.check_root(key_id)
        return self._roots[key_id]

    def _read_root(self, key_id: str) -> bytes:
        secret = self.store.read(key_id)
        if Key(secret).id != key_id:
            hint = f"Restore {self.store.place_of(key_id)} from its backup."
            raise AuditUnavailable(f"What is stored as the root key {key_id} is a different key.", hint=hint)
        return secret

    def _make_first(self) -> None:
        """Only a database that never had a key gets one, so a lost key is noticed and not replaced."""
        with self._database.write() as connection:
            if not connection.scalar(select(deployment.c.key_id).with_for_update()):
                connection.execute(update(deployment).values(key_id=self.make_root()))


def _follows(found: KeySet, known: KeySet) -> bool:
    """A process never goes back to an earlier keyring, or to a root key that it saw replaced."""
    return found.contents.version > known.contents.version and found.root_id not in known.contents.former_roots
