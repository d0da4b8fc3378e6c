"""The table of conversations: whose each is, who is taking a turn in it, and when it expires."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, delete, insert, select, update

from router.audit import AuditLog, holds, new_id
from router.audit.sealer import LOCK
from router.config.settings import AgentSettings
from router.exact import exactjson
from router.model.caller import Caller, owner_of
from router.model.clock import SECOND, Clock, from_micros, to_micros
from router.model.errors import Conflict, NotFound
from router.model.identity import is_name
from router.store.database import Database, take_lock
from router.store.tables import conversations as table

_GRACE_S = 30
"""How long a turn may go on past its deadline before it is taken to have died."""
_SWEPT_AT_ONCE = 100


@dataclass(frozen=True, kw_only=True)
class StoredConversation:
    id: str
    run_id: str
    expires_at: datetime
    content: dict[str, Any]


@dataclass(frozen=True)
class ConversationStore:
    """One caller's conversations. Each is one row, whose content is encrypted."""

    database: Database
    audit: AuditLog
    settings: AgentSettings
    clock: Clock
    caller: Caller

    def create(self, run_id: str | None) -> StoredConversation:
        """Begin a conversation, in this run or in one that is named after it."""
        name = new_id()
        row = {
            "id": name,
            "owner": self._owner(),
            "run_id": run_id or name,
            "user_id": self.caller.user,
            "created_at": self._now(),
            "expires_at": self._expiry(),
            "held_until": 0,
            "content": self.audit.keys.encrypt(name, {}),
        }

        def create(connection: Connection) -> StoredConversation:
            self._remove_expired(connection)
            connection.execute(insert(table), row)
            return self._opened(self._own_row(connection, name))

        return self.audit.commit(create)

    def read(self, name: str) -> StoredConversation:
        with self.database.read() as connection:
            return self._opened(self._own_row(connection, name))

    def begin_turn(self, name: str) -> tuple[str, StoredConversation]:
        """Take the conversation for one turn, and return the lease. Raises Conflict while another turn has it."""
        lease = new_id()

        def begin(connection: Connection) -> Any:
            row, now = self._own_row(connection, name, lock=True), self._now()
            if row.held_until > now:
                raise Conflict(
                    "Another turn of this conversation is still running.",
                    hint="Wait for its answer, then ask again.",
                    retry_after_s=1.0,
                )
            until = now + int((self.settings.timeout_s + _GRACE_S) * SECOND)
            taken = {"holder": lease, "held_until": until, "expires_at": max(row.expires_at, until)}
            connection.execute(update(table).where(table.c.id == name), taken)
            return row

        return lease, self._opened(self.audit.commit(begin))

    def end_turn(self, name: str, lease: str, change: Callable[[dict[str, Any]], dict[str, Any]] | None = None) -> None:
        """Change the content as it now stands, and give up the lease. An erased conversation stays erased.

        A turn that outlasted its lease is added all the same, since its writes were made.
        """

        def end(connection: Connection) -> None:
            mine = (table.c.id == name, table.c.owner == self._owner())
            if (row := connection.execute(select(table).where(*mine).with_for_update()).first()) is None:
                return
            values: dict[str, Any] = {"holder": None, "held_until": 0} if row.holder == lease else {}
            if change and row.expires_at > self._now():
                content = self.audit.keys.encrypt(name, change(self._opened(row).content), connection)
                values |= {"content": content, "expires_at": self._expiry()}
            if values:
                connection.execute(update(table).where(*mine), values)

        self.audit.commit(end)

    def _own_row(self, connection: Connection, name: str, *, lock: bool = False) -> Any:
        live = select(table).where(table.c.id == name, table.c.owner == self._owner(), table.c.expires_at > self._now())
        row = connection.execute(live.with_for_update() if lock else live).first() if is_name(name) else None
        if row is None:
            raise NotFound(
                "This caller has no conversation of that id. It may have expired or been erased.",
                hint="Begin a new conversation.",
            )
        return row

    def _opened(self, row: Any) -> StoredConversation:
        content = self.audit.keys.decrypt(row.id, row.content)
        return StoredConversation(id=row.id, run_id=row.run_id, expires_at=from_micros(row.expires_at), content=content)

    def _remove_expired(self, connection: Connection) -> None:
        """Delete expired conversations, except those under a legal hold.

        While a hold names no user, this is left to `expire`, which searches the log for a customer's conversations.
        """
        expired = select(table.c.id).where(table.c.expires_at <= self._now()).limit(_SWEPT_AT_ONCE)
        if connection.execute(expired).first() is None:
            return
        take_lock(connection, LOCK)
        users = {hold.user for hold in holds.active_holds(connection, self.audit.keys.current())}
        if None not in users:
            free = expired.where(table.c.user_id.is_(None) | table.c.user_id.not_in(users))
            connection.execute(delete(table).where(table.c.id.in_(free.with_for_update(skip_locked=True))))

    def _owner(self) -> str:
        return self.audit.pseudonym(f"conversations {exactjson.content_hash(owner_of(self.caller))}")

    def _expiry(self) -> int:
        return self._now() + int(self.settings.conversation_lifetime.seconds * SECOND)

    def _now(self) -> int:
        return to_micros(self.clock.now())
