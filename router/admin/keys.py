"""The operator's view of the keys that open the server: `router.keys`."""

import hashlib
import hmac
import re
import secrets
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from typing import Any, get_args

import msgspec
from sqlalchemy import Connection, bindparam, insert, select, update

from router.audit import AuditLog, Event
from router.config.settings import require_actor
from router.exact import exactjson
from router.model.caller import Caller
from router.model.clock import Clock
from router.model.errors import InvalidArguments, NotFound
from router.model.identity import ApiKey, Identity, Role
from router.model.units import Duration
from router.store.database import Database
from router.store.statements import Statement
from router.store.tables import api_keys as table

PREFIX = "rk_"
_TOKEN = re.compile(rf"{PREFIX}([0-9a-f]{{12}})_[A-Za-z0-9_-]{{43}}")
_KEY = msgspec.json.Decoder(ApiKey, float_hook=Decimal)
_BY_ID = Statement(select(table.c.hash, table.c.body, table.c.revoked).where(table.c.id == bindparam("id")))
_LONGEST = Duration.parse("5 years")


class ApiKeys:
    """The keys with which agents and staff authenticate to the server. Only a keyed hash of each is stored."""

    def __init__(self, database: Database, audit: AuditLog, clock: Clock, environment: str) -> None:
        self._database = database
        self._audit = audit
        self._clock = clock
        self._environment = environment

    def create(
        self,
        name: str,
        *,
        roles: Collection[Role],
        user: str | None = None,
        caller_roles: Collection[str] = (),
        attributes: Mapping[str, Any] | None = None,
        expires_in: str = "90 days",
        actor: str | None = None,
    ) -> tuple[ApiKey, str]:
        """Issue a key, and return it with its token, shown only now. `name` is the agent's, or the person's.

        `roles` are the parts of the server that it opens, and policy never sees them. Policy reads `caller_roles`.
        """
        now = self._clock.now()
        _check(name, roles)
        caller = Caller(agent=name, user=user, roles=set(caller_roles), attributes=attributes or {})
        key = ApiKey(
            id=secrets.token_hex(6),
            name=name,
            roles=tuple(sorted(set(roles))),
            user=user,
            caller_roles=tuple(sorted(caller.roles)),
            attributes=dict(caller.attributes),
            created_by=require_actor(self._environment, actor),
            created_at=now,
            expires_at=now + _lifetime(expires_in),
        )
        token = f"{PREFIX}{key.id}_{secrets.token_urlsafe(32)}"

        def store(connection: Connection) -> None:
            digest = self._hash(token, body := exactjson.dumps(key))
            row = {
                "id": key.id,
                "hash": self._audit.keys.current(connection).stamp(digest),
                "body": body,
                "revoked": False,
            }
            connection.execute(insert(table), row)
            self._audit.append(connection, _event("created", key, key.created_by))

        self._audit.commit(store)
        return key, token

    def list(self) -> Sequence[ApiKey]:
        with self._database.read() as connection:
            return sorted(map(_key_of, connection.execute(select(table))), key=lambda key: key.created_at)

    def revoke(self, key_id: str, *, actor: str | None = None) -> None:
        """Revoke a key at once, in every replica."""
        actor = require_actor(self._environment, actor)
        if (key := next((issued for issued in self.list() if issued.id == key_id), None)) is None:
            raise NotFound("There is no key with that id.", hint="`router keys list` has the ids.")

        def revoke(connection: Connection) -> None:
            if connection.execute(
                update(table).where(table.c.id == key_id, ~table.c.revoked).values(revoked=True)
            ).rowcount:
                self._audit.append(connection, _event("revoked", key, actor))

        self._audit.commit(revoke)

    def verify(self, token: str) -> Identity | None:
        """Return the identity of a token, or None unless its key is in force."""
        if not (found := _TOKEN.fullmatch(token)):
            return None
        if not (rows := self._database.fetch(_BY_ID, {"id": found[1]})):
            return None
        stamped, body, revoked = rows[0]
        stored = self._audit.keys.current().unstamp(stamped)
        if stored is None or not hmac.compare_digest(stored, self._hash(token, body)):
            return None
        if revoked or (key := _KEY.decode(body)).expires_at <= self._clock.now():
            return None
        caller = Caller(agent=key.name, user=key.user, roles=set(key.caller_roles), attributes=key.attributes)
        return Identity(name=key.name, roles=frozenset(key.roles), caller=caller, expires_at=key.expires_at)

    def _hash(self, token: str, body: bytes) -> str:
        """Hash the token and its grants with a secret, so that writing to the database cannot make or widen a key."""
        return self._audit.pseudonym(f"{token} {hashlib.sha256(body).hexdigest()}")


def _check(name: str, roles: Collection[str]) -> None:
    if not (isinstance(name, str) and name.strip() and name.isprintable()):
        raise InvalidArguments("A key's name must be printable text, not empty.", hint="Name its agent or person.")
    hint = f"Give some of {', '.join(get_args(Role))}. A role that policy reads goes in `caller_roles`."
    if isinstance(roles, str) or not roles:
        raise InvalidArguments("A key needs a list of one or more roles.", hint=hint)
    if unknown := [role for role in roles if role not in get_args(Role)]:
        raise InvalidArguments(f"{unknown[0]!r} is not among a key's roles.", hint=hint)


def _key_of(row: Any) -> ApiKey:
    return replace(_KEY.decode(row.body), revoked=row.revoked)


def _lifetime(text: str) -> timedelta:
    try:
        if not Duration(0) < (duration := Duration.parse(text)) <= _LONGEST:
            raise ValueError(f"a key lasts at most {_LONGEST}")
    except ValueError as error:
        raise InvalidArguments(
            f"The key's lifetime is wrong: {error}.", hint="Write a duration, such as `90 days`."
        ) from None
    return timedelta(seconds=duration.seconds)


def _event(outcome: str, key: ApiKey, actor: str | None) -> Event:
    details = {"key": key.id, "name": key.name, "roles": key.roles, "caller_roles": key.caller_roles}
    return Event(kind="key", actor=actor, outcome=outcome, details=details)
