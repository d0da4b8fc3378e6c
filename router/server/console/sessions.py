"""Console sessions, kept in encrypted cookies that any replica can read.

The database holds only the sessions that were ended early, so that every replica refuses them.
"""

import secrets
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from fastapi import Request, Response
from sqlalchemy import delete, select

from router.model.caller import Caller
from router.model.clock import to_micros
from router.model.errors import Unauthenticated
from router.model.identity import Identity
from router.server.access import Doorkeeper
from router.server.console import cookies
from router.store.database import insert_if_absent
from router.store.tables import ended_sessions as ended

_LONGEST_S = 8 * 3600
_SKEW = timedelta(minutes=10)
"""A replica whose clock is behind still takes a cookie that has lapsed here."""


def begin(request: Request, response: Response, identity: Identity, *, key: str | None = None) -> None:
    """Start a session, ending the one that it replaces. It lasts no longer than the key or token that began it."""
    _revoke(request)
    left_s = (identity.expires_at - request.app.state.services.clock.now()).total_seconds()
    who = {"key": key} if key else {"name": identity.name, "roles": sorted(identity.roles)}
    session = who | {"id": secrets.token_hex(16), "csrf": secrets.token_urlsafe(32)}
    cookies.write(request, response, cookies.SESSION, session, for_s=min(_LONGEST_S, int(left_s)))


def current(request: Request) -> tuple[Identity, str]:
    """Return who is signed in, and their CSRF token. Raises Unauthenticated."""
    if (session := cookies.read(request, cookies.SESSION)) is None:
        raise Unauthenticated("Nobody is signed in.")
    with request.app.state.services.database.read() as connection:
        if connection.scalar(select(ended.c.id).where(ended.c.id == session["id"])):
            raise Unauthenticated("This session was signed out.")
    return _identity(request.app.state.doorkeeper, session), session["csrf"]


def end(request: Request, response: Response) -> None:
    _revoke(request)
    cookies.clear(response, cookies.SESSION)


def _revoke(request: Request) -> None:
    if (session := cookies.read(request, cookies.SESSION)) is None:
        return
    services = request.app.state.services
    with services.database.write() as connection:
        connection.execute(delete(ended).where(ended.c.expires_at < to_micros(services.clock.now() - _SKEW)))
        row = {"id": session["id"], "expires_at": to_micros(_expiry(session))}
        connection.execute(insert_if_absent(connection, ended), row)


def _identity(doorkeeper: Doorkeeper, session: Mapping[str, Any]) -> Identity:
    """A key is verified at each request, so that revoking it ends its sessions."""
    if "key" in session:
        return doorkeeper.authenticator.identify(session["key"])
    return Identity(
        name=session["name"],
        roles=frozenset(session["roles"]),
        caller=Caller(agent="console", user=session["name"]),
        expires_at=_expiry(session),
    )


def _expiry(session: Mapping[str, Any]) -> datetime:
    return datetime.fromtimestamp(session["until"], UTC)
