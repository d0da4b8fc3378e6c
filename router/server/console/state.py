"""What the console keeps between requests. It is encrypted and in the database, so any replica can read it."""

import re
import secrets
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, delete, insert, select, update

from router.facade.services import Services
from router.model.clock import to_micros
from router.store.database import insert_if_absent
from router.store.tables import console_state as table

SCRATCH_LIFETIME, _DRAFT_LIFETIME = timedelta(hours=1), timedelta(days=30)
_MOST_OF_A_KIND = 50


@dataclass(frozen=True)
class StateStore:
    """One owner's JSON values, each with a kind and an id. Past 50 of a kind, the oldest go.

    Drafts last 30 days from their last change. Anything else lasts an hour, and every erasure removes it.
    """

    services: Services
    owner: str
    holds_drafts: bool = False

    def save(self, kind: str, value: Any, id: str | None = None) -> str:
        """Store a value and return its id. It replaces the value under `id`, if the owner has one."""
        with self.services.database.write() as connection:
            if id and _is_id(id):
                changed = {"content": self.services.audit.keys.encrypt(id, value), "expires_at": self._expiry()}
                if connection.execute(update(table).where(self._own(kind), table.c.id == id), changed).rowcount:
                    return id
            id = secrets.token_hex(16)
            self._make_room(connection, kind)
            content = self.services.audit.keys.encrypt(id, value)
            connection.execute(insert(table), self._row(kind, id) | {"content": content})
        return id

    def claim(self, kind: str, id: str) -> bool:
        """Take an id, as yet with no value. Of several requests that ask at once, only one gets True."""
        with self.services.database.write() as connection:
            self._make_room(connection, kind)
            taken = connection.execute(insert_if_absent(connection, table).returning(table.c.id), self._row(kind, id))
            return taken.first() is not None

    def read(self, kind: str, id: str) -> Any:
        """Return a value, or None if it has expired or is someone else's."""
        return self._decrypted(self._own(kind) & (table.c.id == id)).get(id) if _is_id(id) else None

    def all(self, kind: str) -> dict[str, Any]:
        """Return the values of a kind by id, with the last changed first."""
        return self._decrypted(self._own(kind))

    def delete(self, kind: str, id: str) -> None:
        if _is_id(id):
            with self.services.database.write() as connection:
                connection.execute(delete(table).where(self._own(kind), table.c.id == id))

    def clear(self) -> None:
        with self.services.database.write() as connection:
            connection.execute(delete(table).where(table.c.owner == self._pseudonym()))

    def _decrypted(self, chosen: ColumnElement[bool]) -> dict[str, Any]:
        query = select(table.c.id, table.c.content).where(chosen, table.c.content.is_not(None))
        with self.services.database.read() as connection:
            rows = connection.execute(query.order_by(table.c.expires_at.desc())).all()
        return {id: self.services.audit.keys.decrypt(id, content) for id, content in rows}

    def _make_room(self, connection: Connection, kind: str) -> None:
        oldest = select(table.c.id).where(self._own(kind)).order_by(table.c.expires_at.desc())
        is_stale = (table.c.expires_at <= self._now()) | table.c.id.in_(oldest.offset(_MOST_OF_A_KIND - 1))
        unlocked = select(table.c.id).where(is_stale).with_for_update(skip_locked=True)
        connection.execute(delete(table).where(table.c.id.in_(unlocked)))

    def _row(self, kind: str, id: str) -> dict[str, Any]:
        owned = {"id": id, "owner": self._pseudonym(), "kind": kind}
        return owned | {"is_draft": self.holds_drafts, "expires_at": self._expiry()}

    def _own(self, kind: str) -> ColumnElement[bool]:
        return (table.c.owner == self._pseudonym()) & (table.c.kind == kind) & (table.c.expires_at > self._now())

    def _pseudonym(self) -> str:
        return self.services.audit.pseudonym(f"console {'person' if self.holds_drafts else 'session'} {self.owner}")

    def _expiry(self) -> int:
        return to_micros(self.services.clock.now() + (_DRAFT_LIFETIME if self.holds_drafts else SCRATCH_LIFETIME))

    def _now(self) -> int:
        return to_micros(self.services.clock.now())


def _is_id(text: str) -> bool:
    return re.fullmatch("[0-9a-f]{32}", text) is not None
