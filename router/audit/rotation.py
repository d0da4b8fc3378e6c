"""Rotating the keys while replicas serve, and retiring the earlier ones."""

import os
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal

from msgspec.structs import replace as changed
from sqlalchemy import text

from router.audit.journal import Journal
from router.audit.records import Event
from router.audit.reencryption import Reencrypter
from router.keyring import Key, KeySet, ring
from router.keyring.keys import Contents, Purpose, StoredKey
from router.model.errors import Conflict
from router.store.archive_tables import audit_stubs
from router.store.audit_tables import audit_records
from router.store.database import Database
from router.store.tables import api_keys

_ROTATED: tuple[Purpose, ...] = ("encryption", "authentication", "signing")


@dataclass(frozen=True, kw_only=True)
class Rotation:
    """How one run of `rotate_key` ended."""

    state: Literal["rotated", "waiting", "retired"]
    """`waiting` means that the new root key must be copied to the replicas first."""
    root_key: str
    """Where the root key is kept; when `waiting`, the one to copy."""
    former_root_key: str | None = None
    """Where the root key is that only older backups need now."""
    resumed: bool = False
    reencrypted: int = 0
    unreadable: int = 0
    """How many values were damaged, and were left as they are."""


@dataclass(frozen=True)
class Rotator:
    """One rotation. Each step commits with its record, and the keyring says which step is next."""

    journal: Journal
    database: Database
    event: Event
    now: datetime

    def run(self, *, retire: bool, copied: bool) -> Rotation:
        with self.database.exclusive("rotation") as is_taken:
            if not is_taken:
                raise Conflict("Another rotation is running.", hint="Wait for it to end.")
            keyring = self.journal.keys
            keys = keyring.latest()
            if keys.contents.is_retiring:
                return replace(self._retire(), resumed=True)
            if not retire:
                self._add_keys(keys, _ROTATED, "rotated", keys.root_id, keys.contents)
                self.journal.seal()
                return Rotation(state="rotated", root_key=keyring.store.place_of(keys.root_id))
            root_id = keys.contents.next_root or keyring.make_root()
            if not (copied or keyring.store.is_shared or self.database.is_sqlite):
                if not keys.contents.next_root:
                    self._save(keys.root_id, changed(keys.contents, next_root=root_id), "prepared", next_root=root_id)
                return Rotation(state="waiting", root_key=keyring.store.place_of(root_id))
            keyring.check_root(root_id)
            former = (*keys.contents.former_roots, keys.root_id)
            contents = changed(keys.contents, is_retiring=True, next_root=None, former_roots=former)
            # The old root key never encrypts these, so whoever has it learns nothing of them.
            self._add_keys(keys, ("search", *_ROTATED), "retiring", root_id, contents)
            return self._retire()

    def _add_keys(
        self, keys: KeySet, purposes: Iterable[Purpose], outcome: str, root_id: str, contents: Contents
    ) -> None:
        new = [StoredKey(purpose=purpose, secret=os.urandom(32), created_at=self.now) for purpose in purposes]
        ids = {key.purpose: Key(key.secret).id for key in new}
        self._save(root_id, changed(contents, keys=(*keys.contents.keys, *new)), outcome, keys=ids)

    def _retire(self) -> Rotation:
        keyring = self.journal.keys
        self._wait_for_replicas()
        self.journal.seal()
        keys = keyring.latest()
        done = Reencrypter(keyring, keys, self.database).run()
        counts = {"reencrypted": done.reencrypted, "unreadable": done.unreadable}
        # Sealing this record has the new key sign the whole chain, before the old ones stop counting.
        self.journal.write(self._event("reencrypted", counts))
        self.journal.seal()
        newest = {key.purpose: key for key in keys.contents.keys}
        marked = tuple(changed(key, is_retired=key is not newest[key.purpose]) for key in keys.contents.keys)
        ids = {Key(key.secret).id for key in marked if key.is_retired}
        contents = changed(keys.contents, keys=marked, is_retiring=False)
        self._save(keys.root_id, contents, "retired", keys=sorted(one for one in ids if not keys.is_retired(one)))
        self.journal.seal()
        self.database.empty_write_ahead_log()
        return Rotation(
            state="retired",
            root_key=keyring.store.place_of(keys.root_id),
            former_root_key=keyring.store.place_of(contents.former_roots[-1]),
            reencrypted=done.reencrypted,
            unreadable=done.unreadable,
        )

    def _wait_for_replicas(self) -> None:
        """Let every lease on the old keys run out, and then every transaction end that began under one."""
        time.sleep(2 * ring.LEASE_S)
        for table in (api_keys, audit_records, audit_stubs):
            with self.database.write() as connection:
                if not self.database.is_sqlite:
                    connection.execute(text(f"LOCK TABLE {table.name} IN SHARE MODE"))

    def _save(self, root_id: str, contents: Contents, outcome: str, **details: Any) -> None:
        keyring = self.journal.keys
        # A transaction of its own: on SQLite, `commit` would show the new keys to other threads' work too early.
        with self.database.write() as connection:
            # The record comes first, so that this process never reads keys that may yet be rolled back.
            self.journal.append(connection, self._event(outcome, {"root": root_id, **details}))
            if not keyring.replace(connection, root_id, contents):
                raise Conflict("Another rotation changed the keys meanwhile.", hint="Run it again.")
        keyring.latest()

    def _event(self, outcome: str, details: dict[str, Any]) -> Event:
        return replace(self.event, outcome=outcome, details={**self.event.details, **details})
