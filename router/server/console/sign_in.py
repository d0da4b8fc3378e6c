"""Signing in with a key, or through OIDC's authorization code flow with PKCE."""

import hashlib
import re
import secrets
from base64 import b64encode, urlsafe_b64encode
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import quote_plus, urlencode

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from router.audit import Event
from router.exact import exactjson
from router.model.errors import AuditUnavailable, Denied, NotFound, RouterError
from router.model.identity import Identity
from router.server.authentication import Issuer
from router.server.console import sessions
from router.server.console.forms import check_form
from router.server.console.pages import STAFF, AnyStaff, FormText, link, render
from router.transport import TransportError

routes = APIRouter()
_SIGNING_IN_S = 1800


@routes.get("/sign-in")
def form(request: Request, next: str = "") -> Response:
    return _form(request, next, None)


@routes.post("/sign-in")
async def with_key(request: Request, key: FormText = "", next: FormText = "") -> Response:
    access_control, key = request.app.state.access_control, key.strip()
    try:
        await check_form(request, _sign_in_state(request)["csrf"])
        identity = await access_control.sign_ins.attempt(request, partial(_identity_of_key, request, key))
        return await _signed_in(request, identity, next, key=key)
    except RouterError as error:
        return _form(request, next, error)


@routes.get("/sign-in/oidc")
def to_issuer(request: Request, next: str = "") -> Response:
    issuer, pending = _issuer(request), {name: secrets.token_urlsafe(32) for name in ("csrf", "nonce", "verifier")}
    query = {
        "response_type": "code",
        "client_id": issuer.settings.client_id,
        "redirect_uri": _callback(request),
        "scope": "openid profile",
        "state": pending["csrf"],
        "nonce": pending["nonce"],
        "code_challenge": urlsafe_b64encode(hashlib.sha256(pending["verifier"].encode()).digest()).decode().rstrip("="),
        "code_challenge_method": "S256",
    }
    endpoint = issuer.endpoint("authorization_endpoint")
    response = RedirectResponse(f"{endpoint}{'&' if '?' in endpoint else '?'}{urlencode(query)}", 303)
    sessions.write_cookie(
        request, response, sessions.SIGNING_IN, pending | {"next": _local_url(next)}, for_s=_SIGNING_IN_S
    )
    return response


@routes.get("/sign-in/callback")
async def from_issuer(request: Request, code: str = "", state: str = "") -> Response:
    try:
        issuer, pending = _issuer(request), _sign_in_state(request)
        if (
            not code
            or "verifier" not in pending
            or not secrets.compare_digest(state.encode(), pending["csrf"].encode())
        ):
            raise _refused("it was cancelled, or did not begin here")
        redeem = partial(_redeem_code, request, issuer, code, pending)
        identity = await request.app.state.access_control.sign_ins.attempt(request, redeem)
        return await _signed_in(request, identity, pending["next"])
    except RouterError as error:
        return _form(request, "", error)


@routes.post("/sign-out")
def sign_out(visit: AnyStaff) -> Response:
    response = visit.go("sign-in")
    sessions.end(visit.request, response)
    visit.scratch.clear()
    # The session ends even if the log cannot be written.
    with suppress(AuditUnavailable):
        _record(visit.request, visit.identity, "signed_out")
    return response


def _form(request: Request, next: str, error: RouterError | None) -> Response:
    issuer = request.app.state.access_control.authenticator.issuer
    pending = sessions.read_cookie(request, sessions.SIGNING_IN)
    # A second tab must not spoil the form in the first. A token that went to the issuer as `state` is not reused.
    csrf = pending["csrf"] if pending and "verifier" not in pending else secrets.token_urlsafe(32)
    values = {
        "csrf": csrf,
        "next": _local_url(next),
        "error": error,
        "oidc": bool(issuer and issuer.settings.client_id),
    }
    response = render(request, "sign_in.html", values)
    sessions.write_cookie(request, response, sessions.SIGNING_IN, {"csrf": csrf}, for_s=_SIGNING_IN_S)
    return response


async def _signed_in(request: Request, identity: Identity, next: str, *, key: str | None = None) -> Response:
    outcome = "signed_in" if identity.roles.intersection(STAFF) else "denied"
    await run_in_threadpool(_record, request, identity, outcome, method="key" if key else "oidc")
    request.app.state.access_control.allow(identity, *STAFF)
    response = RedirectResponse(_local_url(next), 303)
    await run_in_threadpool(sessions.begin, request, response, identity, key=key)
    sessions.clear_cookie(response, sessions.SIGNING_IN)
    return response


def _record(request: Request, identity: Identity, outcome: str, **details: str) -> None:
    """Only a verified person leaves a record, so that a stranger cannot fill the log."""
    who = {"roles": sorted(identity.roles), "person": identity.caller.user}
    request.app.state.router.audit.write(
        Event(kind="session", actor=identity.name, outcome=outcome, details=details | who)
    )


def _identity_of_key(request: Request, key: str) -> Identity:
    identity: Identity | None = request.app.state.router.keys.verify(key)
    if identity is None:
        raise Denied("That key is unknown, expired or revoked.", hint="`router keys create` issues one.")
    return identity


def _redeem_code(request: Request, issuer: Issuer, code: str, pending: dict[str, Any]) -> Identity:
    claims = issuer.claims(_id_token(request, issuer, code, pending["verifier"]), issuer.settings.client_id or "")
    if not claims or claims.get("nonce") != pending["nonce"] or not (identity := issuer.identity(claims, None)):
        raise _refused("the identity provider's token is not valid")
    return identity


def _id_token(request: Request, issuer: Issuer, code: str, verifier: str) -> str:
    services, settings = request.app.state.services, issuer.settings
    fields = {"grant_type": "authorization_code", "code": code, "code_verifier": verifier}
    fields |= {"redirect_uri": _callback(request), "client_id": settings.client_id or ""}
    headers = [("Content-Type", "application/x-www-form-urlencoded")]
    if settings.client_secret:
        pair = f"{quote_plus(fields['client_id'])}:{quote_plus(services.credentials.read(settings.client_secret))}"
        headers.append(("Authorization", f"Basic {b64encode(pair.encode()).decode()}"))
    try:
        url, body = issuer.endpoint("token_endpoint"), urlencode(fields).encode()
        reply = services.transport.send("POST", url, headers=headers, body=body, timeout_s=10, max_bytes=1_000_000)
        return str(exactjson.loads(reply.body)["id_token"])
    except (TransportError, ValueError, LookupError, TypeError):
        raise _refused("the identity provider gave no token") from None


def _sign_in_state(request: Request) -> dict[str, Any]:
    if (pending := sessions.read_cookie(request, sessions.SIGNING_IN)) is None:
        raise _refused("the page was open too long, or cookies are off")
    return pending


def _issuer(request: Request) -> Issuer:
    issuer: Issuer | None = request.app.state.access_control.authenticator.issuer
    if issuer is None or not issuer.settings.client_id:
        raise NotFound("Single sign-on is not set up.", hint="Use a key, or set `client_id` under [server.oidc].")
    return issuer


def _callback(request: Request) -> str:
    public = request.app.state.services.settings.server.public_url
    return f"{public or f'{request.url.scheme}://{request.url.netloc}'}{link('sign-in', 'callback')}"


def _local_url(address: str) -> str:
    """Return the address if it is a console page, and else the catalog's, so that no redirect leaves the site."""
    return (
        address
        if re.fullmatch(rf"{sessions.ROOT}/[\w-][\w/%.?=&+~-]{{0,1000}}", address, re.ASCII)
        else link("catalog")
    )


def _refused(cause: str) -> Denied:
    return Denied(f"Signing in failed: {cause}.", hint="Try again.")
