"""Tokens such as `[Name:3fa9c27b01de]`: making them, keeping what they stand for, and turning them back."""

import hashlib
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, bindparam, delete, func, insert, select

from router.audit import AuditLog, new_id
from router.config.settings import PrivacySettings
from router.exact import exactjson
from router.model.caller import Caller, owner_of
from router.model.clock import SECOND, Clock, to_micros
from router.model.errors import InvalidArguments, OverBudget
from router.model.personal import TOKEN, TOKEN_CLASS, words_of
from router.model.runs import RunScope
from router.privacy.texts import map_texts, with_values
from router.store.database import Database, take_lock
from router.store.statements import Statement
from router.store.tables import tokens as table

_DIGEST_BYTES = 6
_DAMAGED = re.compile(
    rf"\[{TOKEN_CLASS}(?::(?! )| withheld\])|{TOKEN_CLASS}:[0-9a-f]{{12}}\b|\A:?[0-9a-f]{{12}}\]|\A…\w{{4}}\Z",
    re.IGNORECASE,
)
_COPY_IT = "Copy a token whole, with its brackets, from a reply in this run. Make that call again for a fresh one."
_TRIES_WINDOW_S = 3600
_MOST_SENT_RECALLED = 1000
_MOST_BYTES_RECALLED = 250_000
_ROWS_AT_ONCE = 50
_LIVE_ROWS = Statement(
    select(table.c.id, table.c.kind, func.length(table.c.content))
    .where((table.c.scope == bindparam("scope")) | (table.c.scope == bindparam("sender")))
    .where(table.c.expires_at > bindparam("now"), table.c.content.is_not(None))
    .order_by(table.c.created_at.desc())
)


def class_of(token: str) -> str:
    return token[1 : token.index(":")]


@dataclass(frozen=True)
class TokenStore:
    """What tokens stand for, encrypted in the database: a row for each reply, and for each call that sent some."""

    database: Database
    audit: AuditLog
    settings: PrivacySettings
    clock: Clock

    def of(self, caller: Caller, run: RunScope) -> "Tokens":
        owner = owner_of(caller)
        scope = self.audit.pseudonym(f"tokens {exactjson.content_hash([*owner, run.scope_of_tokens])}")
        return Tokens(self, scope, self.audit.pseudonym(f"sent {exactjson.content_hash(owner)}"), caller.user)


@dataclass(frozen=True)
class Tokens:
    """The tokens of one caller in one run or conversation."""

    _store: TokenStore
    _scope: str
    _sender: str
    """The scope of the values that were sent. It spans the caller's runs, since a later one can read them back."""
    _user: str | None

    def make(self, name: str, values: Iterable[Any]) -> list[str]:
        """Return a token for each of these values of one class. It means nothing until it is kept."""
        key = self._store.audit.keys.naming.derive(f"token {self._scope} {name}")
        keyed, made = hashlib.blake2s(key=key, digest_size=_DIGEST_BYTES).copy, []
        for value in values:
            digest = keyed()
            digest.update(str(value).encode(errors="replace"))
            made.append(f"[{name}:{digest.hexdigest()}]")
        return made

    def keep(self, values: Mapping[str, Any], call_id: str, *, were_sent: bool = False) -> None:
        """Store values by their tokens, and remove the rows that have expired."""
        row = self._row(new_id(), "sent" if were_sent else "reply", self._store.settings.token_lifetime.seconds)
        # This is what `Keyring.encrypt` writes, without its slow search for values that JSON cannot hold.
        content = self._store.audit.keys.encrypt_bytes(row["id"], exactjson.dumps([{"data": values}, []]))

        def write(connection: Connection) -> None:
            self._remove_expired(connection)
            connection.execute(insert(table), row | {"call_id": call_id, "content": content})

        self._store.audit.commit(write)

    def recall(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return, by token, the latest values that were sent as arguments, and those of the latest replies."""
        rows = self._live_rows()
        sent = [row_id for row_id, kind, _ in rows if kind == "sent"][:_MOST_SENT_RECALLED]
        seen, room = [], _MOST_BYTES_RECALLED
        for row_id, kind, size in rows:
            if kind == "reply" and room > 0:
                seen.append(row_id)
                room -= size
        return self._read(sent), self._read(seen)

    def resolve(self, data: Any, *, from_a_model: bool) -> tuple[Any, dict[str, Any]]:
        """Return arguments with values for their tokens, and those values. Raises InvalidArguments for a bad token."""
        wanted = tokens_in(data, from_a_model=from_a_model)
        values = self._look_up(wanted)
        if unknown := sorted(wanted - values.keys()):
            message = f"The token {unknown[0]} is unknown: it has expired, was altered, or is not from this run."
            raise InvalidArguments(message, hint=_COPY_IT)
        return (with_values(data, values) if values else data), values

    def unmask(self, data: Any) -> Any:
        """Return data with values for its tokens. A token that is unknown stays as it is."""
        wanted: set[str] = set()

        def note(text: str) -> str:
            wanted.update(TOKEN.findall(text))
            return text

        map_texts(data, note, note)
        return with_values(data, values) if (values := self._look_up(wanted)) else data

    def matches(self, values: Sequence[Any], words: str, *, is_counted: bool) -> list[int]:
        """Return the positions of the values that have all of these whole words, whatever their case and accents."""
        if not (wanted := words_of(words)):
            raise InvalidArguments("`words` has no word.", hint='Give a name or a part of one, such as "John".')
        resolved, _ = self.resolve(list(values), from_a_model=True)
        if is_counted:
            self._store.audit.commit(lambda connection: self._count_tries(connection, wanted))
        return [position for position, value in enumerate(resolved) if wanted <= _words_in(value)]

    def _count_tries(self, connection: Connection, words: Collection[str]) -> None:
        take_lock(connection, int(self._scope[:15], 16))
        self._remove_expired(connection)
        tried = set(connection.scalars(select(table.c.id).where(table.c.scope == self._scope, table.c.kind == "try")))
        new = {self._store.audit.pseudonym(f"try {self._scope} {word}") for word in words} - tried
        if len(tried) + len(new) > (most := self._store.settings.match_words):
            raise OverBudget(
                f"A run may try {most} different words an hour against masked values, and these would exceed that.",
                hint="Ask the user which one is meant. The limit is `match_words` under [privacy].",
            )
        if new:
            connection.execute(insert(table), [self._row(row_id, "try", _TRIES_WINDOW_S) for row_id in new])

    def _look_up(self, wanted: Collection[str]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        ids = [row_id for row_id, kind, _ in self._live_rows() if kind == "reply"] if wanted else []
        # The token is most often from the last reply, so that is read first, and alone.
        start, size = 0, 1
        while start < len(ids) and len(found) < len(wanted):
            values = self._read(ids[start : start + size])
            found = {token: values[token] for token in wanted if token in values} | found
            start, size = start + size, min(size * 4, _ROWS_AT_ONCE)
        return found

    def _live_rows(self) -> Sequence[Any]:
        with self._store.database.read() as connection:
            return _LIVE_ROWS.rows(connection, {"scope": self._scope, "sender": self._sender, "now": self._now()})

    def _read(self, ids: Sequence[str]) -> dict[str, Any]:
        values: dict[str, Any] = {}
        if ids:
            query = select(table.c.id, table.c.content).where(table.c.id.in_(ids), table.c.content.is_not(None))
            with self._store.database.read() as connection:
                rows = connection.execute(query.order_by(table.c.created_at)).all()
            for row_id, content in rows:
                values |= self._store.audit.keys.decrypt(row_id, content)["data"]
        return values

    def _row(self, row_id: str, kind: str, lifetime_s: float) -> dict[str, Any]:
        now = self._now()
        times = {"created_at": now, "expires_at": now + int(lifetime_s * SECOND)}
        scope = self._sender if kind == "sent" else self._scope
        return {"id": row_id, "scope": scope, "kind": kind, "user_id": self._user, **times}

    def _remove_expired(self, connection: Connection) -> None:
        expired = select(table.c.id).where(table.c.expires_at <= self._now()).with_for_update(skip_locked=True)
        connection.execute(delete(table).where(table.c.id.in_(expired)))

    def _now(self) -> int:
        return to_micros(self._store.clock.now())


def tokens_in(arguments: Any, *, from_a_model: bool) -> set[str]:
    """Return the tokens in arguments. Raises InvalidArguments if a model wrote what is only part of one."""
    found: set[str] = set()

    def note(text: str) -> str:
        found.update(TOKEN.findall(text))
        if from_a_model and (damaged := _DAMAGED.search(TOKEN.sub(" ", text))):
            message = f"An argument holds `{damaged[0]}`, which is part of a token or of a hidden value."
            raise InvalidArguments(message, hint=_COPY_IT)
        return text

    def refuse(key: str) -> str:
        if TOKEN.search(note(key)):
            raise InvalidArguments("A token cannot be a key.", hint="Give it as the value of an argument.")
        return key

    map_texts(arguments, note, refuse)
    return found


def _words_in(value: Any) -> set[str]:
    if isinstance(value, Mapping | list | tuple):
        return set().union(*map(_words_in, value.values() if isinstance(value, Mapping) else value))
    return set() if value is None else words_of(str(value))
