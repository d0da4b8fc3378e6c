"""Console sessions, kept in encrypted cookies that any replica can read.

The database holds the sessions that were ended early, so that every replica refuses them, and approvers' roles.
"""

import secrets
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from fastapi import Request, Response
from sqlalchemy import delete, select

from router.exact import exactjson
from router.model.caller import Caller
from router.model.clock import to_micros
from router.model.errors import RouterError, Unauthenticated
from router.model.identity import Identity
from router.server.access import AccessControl
from router.store import documents
from router.store.database import insert_if_absent
from router.store.tables import ended_sessions as ended

ROOT = "/console"
SESSION, SIGNING_IN = "router_session", "router_signing_in"
_LONGEST_S = 8 * 3600
_SKEW = timedelta(minutes=10)
"""How long an ended session stays listed after it expires, since another replica's clock may be behind."""


def begin(request: Request, response: Response, identity: Identity, *, key: str | None = None) -> None:
    """Start a session, ending the one that it replaces. It lasts no longer than the key or token that began it."""
    _revoke(request)
    left_s = (identity.expires_at - request.app.state.services.clock.now()).total_seconds()
    who: dict[str, Any] = {"key": key} if key else {"name": identity.name, "roles": sorted(identity.roles)}
    if not key and "approver" in identity.roles:
        who["standing"] = _store_approver(request, identity.caller)
    session = who | {"id": secrets.token_hex(16), "csrf": secrets.token_urlsafe(32)}
    write_cookie(request, response, SESSION, session, for_s=min(_LONGEST_S, int(left_s)))


def current(request: Request) -> tuple[Identity, str]:
    """Return who is signed in, and their CSRF token. Raises Unauthenticated."""
    if (session := read_cookie(request, SESSION)) is None:
        raise Unauthenticated("Nobody is signed in.")
    with request.app.state.services.database.read() as connection:
        if connection.scalar(select(ended.c.id).where(ended.c.id == session["id"])):
            raise Unauthenticated("This session was signed out.")
    return _identity(request, session), session["csrf"]


def end(request: Request, response: Response) -> None:
    _revoke(request)
    clear_cookie(response, SESSION)


def _revoke(request: Request) -> None:
    if (session := read_cookie(request, SESSION)) is None:
        return
    services = request.app.state.services
    with services.database.write() as connection:
        connection.execute(delete(ended).where(ended.c.expires_at < to_micros(services.clock.now() - _SKEW)))
        row = {"id": session["id"], "expires_at": to_micros(_expiry(session))}
        connection.execute(insert_if_absent(connection, ended), row)


def _store_approver(request: Request, caller: Caller) -> str:
    """Store the roles and attributes that policy reads of an approver, which a cookie may be too small for."""
    approver = {"roles": sorted(caller.roles), "attributes": dict(caller.attributes)}
    content_hash = exactjson.content_hash(approver)
    with request.app.state.services.database.write() as connection:
        documents.put(connection, content_hash, exactjson.dumps(approver))
    return content_hash


def _stored_approver(request: Request, session: Mapping[str, Any]) -> dict[str, Any]:
    if "approver" not in session["roles"]:
        return {}
    if "standing" not in session:
        raise Unauthenticated("This session began before an upgrade.")
    with request.app.state.services.database.read() as connection:
        return dict(exactjson.loads(documents.get(connection, session["standing"])))


def _identity(request: Request, session: Mapping[str, Any]) -> Identity:
    """Return the session's identity. A key is verified at each request, so that revoking it ends its sessions."""
    access_control: AccessControl = request.app.state.access_control
    if "key" in session:
        return access_control.authenticator.identify(session["key"])
    return Identity(
        name=session["name"],
        roles=frozenset(session["roles"]),
        caller=Caller(agent="console", user=session["name"], **_stored_approver(request, session)),
        expires_at=_expiry(session),
    )


def _expiry(session: Mapping[str, Any]) -> datetime:
    return datetime.fromtimestamp(session["until"], UTC)


def write_cookie(request: Request, response: Response, name: str, values: dict[str, Any], *, for_s: int) -> None:
    services = request.app.state.services
    sealed = services.audit.keys.encrypt(name, values | {"until": int(services.clock.now().timestamp()) + for_s})
    secure = request.url.scheme == "https" or (services.settings.server.public_url or "").startswith("https:")
    text = urlsafe_b64encode(sealed).decode().rstrip("=")
    response.set_cookie(name, text, path=ROOT, secure=secure, httponly=True, samesite="lax")


def read_cookie(request: Request, name: str) -> dict[str, Any] | None:
    """Return a cookie's values, or None if it is absent, forged or expired."""
    services = request.app.state.services
    try:
        sealed = urlsafe_b64decode(request.cookies[name] + "===")
        values: dict[str, Any] = services.audit.keys.decrypt(name, sealed, from_caller=True)
    except (KeyError, ValueError, RouterError):
        return None
    return values if values["until"] > services.clock.now().timestamp() else None


def clear_cookie(response: Response, name: str) -> None:
    response.delete_cookie(name, path=ROOT)
