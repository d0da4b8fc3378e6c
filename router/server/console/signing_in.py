"""Signing in with a key, or through OIDC's authorization code flow with PKCE."""

import hashlib
import re
import secrets
from base64 import b64encode, urlsafe_b64encode
from functools import partial
from typing import Annotated, Any
from urllib.parse import quote_plus, urlencode

from fastapi import APIRouter, Form, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from router.exact import exactjson
from router.model.errors import Denied, NotFound, RouterError
from router.model.identity import Identity
from router.server.authentication import Issuer
from router.server.console import cookies, sessions
from router.server.console.pages import STAFF, AnyStaff, check_form, link, render
from router.transport import TransportError

routes = APIRouter()
_SIGNING_IN_S = 1800


@routes.get("/sign-in")
def form(request: Request, next: str = "") -> Response:
    return _form(request, next, None)


@routes.post("/sign-in")
async def with_key(request: Request, key: Annotated[str, Form()] = "", next: Annotated[str, Form()] = "") -> Response:
    doorkeeper, key = request.app.state.doorkeeper, key.strip()
    try:
        await check_form(request, _begun(request)["csrf"])
        identity = await doorkeeper.sign_ins.make(request, partial(_holder, request, key))
        return await _signed_in(request, identity, next, key=key)
    except RouterError as error:
        return _form(request, next, error)


@routes.get("/sign-in/oidc")
def to_issuer(request: Request, next: str = "") -> Response:
    issuer, begun = _issuer(request), {name: secrets.token_urlsafe(32) for name in ("csrf", "nonce", "verifier")}
    query = {
        "response_type": "code",
        "client_id": issuer.settings.client_id,
        "redirect_uri": _callback(request),
        "scope": "openid profile",
        "state": begun["csrf"],
        "nonce": begun["nonce"],
        "code_challenge": urlsafe_b64encode(hashlib.sha256(begun["verifier"].encode()).digest()).decode().rstrip("="),
        "code_challenge_method": "S256",
    }
    endpoint = issuer.endpoint("authorization_endpoint")
    response = RedirectResponse(f"{endpoint}{'&' if '?' in endpoint else '?'}{urlencode(query)}", 303)
    cookies.write(request, response, cookies.SIGNING_IN, begun | {"next": _inside(next)}, for_s=_SIGNING_IN_S)
    return response


@routes.get("/sign-in/callback")
async def from_issuer(request: Request, code: str = "", state: str = "") -> Response:
    try:
        issuer, begun = _issuer(request), _begun(request)
        if not code or "verifier" not in begun or not secrets.compare_digest(state.encode(), begun["csrf"].encode()):
            raise _refused("it was cancelled, or did not begin here")
        redeem = partial(_redeemed, request, issuer, code, begun)
        return await _signed_in(
            request, await request.app.state.doorkeeper.sign_ins.make(request, redeem), begun["next"]
        )
    except RouterError as error:
        return _form(request, "", error)


@routes.post("/sign-out")
def sign_out(visit: AnyStaff) -> Response:
    response = visit.go("sign-in")
    sessions.end(visit.request, response)
    return response


def _form(request: Request, next: str, error: RouterError | None) -> Response:
    issuer, begun = request.app.state.doorkeeper.authenticator.issuer, cookies.read(request, cookies.SIGNING_IN)
    # A second tab must not spoil the form in the first. A token that went to the issuer as `state` is not reused.
    csrf = begun["csrf"] if begun and "verifier" not in begun else secrets.token_urlsafe(32)
    values = {"csrf": csrf, "next": _inside(next), "error": error, "oidc": bool(issuer and issuer.settings.client_id)}
    response = render(request, "sign_in.html", values)
    cookies.write(request, response, cookies.SIGNING_IN, {"csrf": csrf}, for_s=_SIGNING_IN_S)
    return response


async def _signed_in(request: Request, identity: Identity, next: str, *, key: str | None = None) -> Response:
    request.app.state.doorkeeper.allow(identity, *STAFF)
    response = RedirectResponse(_inside(next), 303)
    await run_in_threadpool(sessions.begin, request, response, identity, key=key)
    cookies.clear(response, cookies.SIGNING_IN)
    return response


def _holder(request: Request, key: str) -> Identity:
    identity: Identity | None = request.app.state.router.keys.verify(key)
    if identity is None:
        raise Denied("That key is unknown, expired or revoked.", hint="`router keys create` issues one.")
    return identity


def _redeemed(request: Request, issuer: Issuer, code: str, begun: dict[str, Any]) -> Identity:
    claims = issuer.claims(_id_token(request, issuer, code, begun["verifier"]), issuer.settings.client_id or "")
    if not claims or claims.get("nonce") != begun["nonce"] or not (identity := issuer.identity(claims, None)):
        raise _refused("the provider's token does not hold")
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
        raise _refused("the provider gave no token") from None


def _begun(request: Request) -> dict[str, Any]:
    if (begun := cookies.read(request, cookies.SIGNING_IN)) is None:
        raise _refused("the page was open too long, or cookies are off")
    return begun


def _issuer(request: Request) -> Issuer:
    issuer: Issuer | None = request.app.state.doorkeeper.authenticator.issuer
    if issuer is None or not issuer.settings.client_id:
        raise NotFound("Single sign-on is not set up.", hint="Use a key, or set `client_id` under [server.oidc].")
    return issuer


def _callback(request: Request) -> str:
    public = request.app.state.services.settings.server.public_url
    return f"{public or f'{request.url.scheme}://{request.url.netloc}'}{link('sign-in', 'callback')}"


def _inside(address: str) -> str:
    """Never another site."""
    return (
        address if re.fullmatch(rf"{cookies.ROOT}/[\w-][\w/%.?=&+~-]{{0,1000}}", address, re.ASCII) else link("catalog")
    )


def _refused(cause: str) -> Denied:
    return Denied(f"Signing in failed: {cause}.", hint="Try again.")
