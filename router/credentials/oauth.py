"""Gets OAuth access tokens, by client credentials or in exchange for the caller's token (RFC 8693)."""

import hashlib
import re
import uuid
from base64 import b64encode
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import quote_plus, urlencode

from router.config.access import OAuth
from router.credentials.auth_config import resolved_text
from router.credentials.cache import ExpiringCache
from router.credentials.secrets import SecretRejected
from router.credentials.signers import JwsSigner
from router.credentials.stores import RequestSecrets
from router.exact import exactjson
from router.model.clock import Clock
from router.model.errors import CredentialUnavailable
from router.transport import Channel, HttpReply, Transport, TransportError
from router.transport.refusals import RefusedLogins

_EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange"
_ASSERTION = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
_ASSERTION_S = 60
_UNSTATED_LIFE_S = 300
_LARGEST_REPLY = 1_000_000
_WRONG_SECRET_PAUSE_S = 300
_HINTS = {
    "invalid_client": "Check `oauth.client_id`, its secret or key, and `client_auth`.",
    "invalid_grant": "Check the caller's subject_token, which may have expired, and the client's registration.",
    "invalid_request": "Check the manifest's `oauth`, and the caller's subject_token if one is exchanged.",
    "invalid_scope": "Give `oauth.scopes` that this client is granted.",
    "invalid_target": "Check `oauth.audience` and `oauth.resource`.",
    "unauthorized_client": "Have this grant allowed for the client.",
    "unsupported_grant_type": "Check `oauth.grant`.",
}
"""The standard codes. Nothing else of an error's body is repeated: it may quote what was sent."""


class OAuthTokens:
    """Fetches access tokens and caches them until shortly before they expire."""

    def __init__(self, transport: Transport, clock: Clock, jws: JwsSigner) -> None:
        self._transport, self._clock, self._jws = transport, clock, jws
        self._cache: ExpiringCache[str] = ExpiringCache(clock, "The token endpoint")
        self._refusals = RefusedLogins(clock)

    def get(self, oauth: OAuth, channel: Channel, secrets: RequestSecrets) -> str:
        """Return a cached or new access token. Raises CredentialUnavailable."""
        form = _grant(oauth, secrets)
        client = secrets.text(resolved_text(oauth.client_id))
        proof = secrets.text(resolved_text(oauth.private_key)) if oauth.private_key else ""
        proof = secrets.secret(resolved_text(oauth.client_secret)) if oauth.client_secret else proof
        # A token may be bound to the certificate. The secret is in the key too, so a client's id alone gets no token.
        key = hashlib.sha256(repr((oauth.token_url, client, proof, channel.tls.certificate, form)).encode()).digest()
        token = self._cache.get(
            key, partial(self._fetch, oauth, client, proof, form, channel, secrets), secrets.deadline
        )
        secrets.drops.append(partial(self._cache.drop, key, token))
        return token

    def clear(self) -> None:
        self._cache.clear()

    def _fetch(
        self, oauth: OAuth, client: str, proof: str, form: dict[str, str], channel: Channel, secrets: RequestSecrets
    ) -> tuple[str, float]:
        login = (oauth.token_url, oauth.method, client, proof, channel.tls.certificate)
        if refusal := self._refusals.find(login):
            raise SecretRejected(
                f"The token endpoint refused the client's secret: {refusal.reason}. {refusal.advice}.",
                hint=_HINTS["invalid_client"],
            )
        headers = [("Content-Type", "application/x-www-form-urlencoded"), ("Accept", "application/json")]
        if oauth.method == "basic":
            pair = f"{quote_plus(client)}:{quote_plus(proof)}"
            headers.append(("Authorization", f"Basic {b64encode(pair.encode()).decode()}"))
        else:
            form = form | {"client_id": client} | self._proof_in_form(oauth, client, proof)
        try:
            reply = self._transport.send(
                "POST",
                resolved_text(oauth.token_url),
                headers=headers,
                body=urlencode(form).encode(),
                timeout_s=secrets.remaining_s,
                max_bytes=_LARGEST_REPLY,
                channel=replace(channel, pool=f"{channel.pool}/token"),
            )
        except TransportError as error:
            raise CredentialUnavailable(
                f"The token endpoint gave no token: {error}.", hint="Check `oauth.token_url` and `tls`, or try again."
            ) from None
        if reason := _why_secret_was_refused(oauth, reply):
            self._refusals.add(login, reason, pause_s=_WRONG_SECRET_PAUSE_S)
        return _token_in(reply)

    def _proof_in_form(self, oauth: OAuth, client: str, proof: str) -> dict[str, str]:
        if oauth.method != "private_key_jwt":
            return {"client_secret": proof} if oauth.method == "post" else {}
        now = int(self._clock.now().timestamp())
        audience = oauth.assertion_audience or oauth.token_url
        header = {"alg": oauth.algorithm, "kid": oauth.kid, "typ": oauth.assertion_typ}
        claims = {"iss": client, "sub": client, "aud": audience, "jti": str(uuid.uuid4())}
        times = {"iat": now, "exp": now + _ASSERTION_S}
        assertion = self._jws.token({name: value for name, value in header.items() if value}, claims | times, proof)
        return {"client_assertion_type": _ASSERTION, "client_assertion": assertion}


def _grant(oauth: OAuth, secrets: RequestSecrets) -> dict[str, str]:
    form = {
        "grant_type": "client_credentials",
        "scope": " ".join(sorted(set(oauth.scopes or ()))),
        "audience": resolved_text(oauth.audience),
        "resource": resolved_text(oauth.resource),
    }
    if oauth.grant == "token_exchange":
        subject = secrets.caller.subject_token or ""
        secrets.to_scrub.append(subject)
        form |= {"grant_type": _EXCHANGE, "subject_token": subject, "subject_token_type": oauth.subject_token_type}
    if oauth.actor_token:
        form |= {
            "actor_token": secrets.secret(resolved_text(oauth.actor_token)),
            "actor_token_type": oauth.actor_token_type,
        }
    return {name: value for name, value in form.items() if value}


def _answer_in(reply: HttpReply) -> dict[str, Any]:
    try:
        answer = exactjson.loads(reply.body)
    except (ValueError, RecursionError):
        return {}
    return answer if isinstance(answer, dict) else {}


def _why_secret_was_refused(oauth: OAuth, reply: HttpReply) -> str | None:
    """Return the reason if the reply blames the client's secret. A private key causes no lockout, so never counts."""
    if not oauth.client_secret or reply.status not in (400, 401, 403):
        return None
    code = _answer_in(reply).get("error")
    if code == "invalid_client":
        return f"HTTP {reply.status}, invalid_client"
    # One user's bad token, or one operation's scope, must not stop the client's other requests.
    about_the_request = oauth.grant == "token_exchange" or code in ("invalid_scope", "invalid_target")
    return "HTTP 401" if reply.status == 401 and not about_the_request else None


def _token_in(reply: HttpReply) -> tuple[str, float]:
    """Return the token in a reply, and the seconds for which it may be used."""
    answer = _answer_in(reply)
    token, code = answer.get("access_token"), str(answer.get("error"))
    if reply.status not in (200, 201) or not isinstance(token, str) or not re.fullmatch(r"[!-~]{1,32768}", token):
        failure = SecretRejected if reply.status in (400, 401, 403) else CredentialUnavailable
        raise failure(
            f"The token endpoint gave no token: HTTP {reply.status}{f', {code}' if code in _HINTS else ''}.",
            hint=_HINTS.get(code, "Check `oauth.token_url`, whose redirects are not followed, or try again."),
        )
    if str(answer.get("token_type") or "bearer").lower() not in ("bearer", "bearertoken"):
        raise CredentialUnavailable(
            "The token endpoint gave a token that is not a bearer token.", hint="Register the client for bearer tokens."
        )
    life_s = _life_s(answer.get("expires_in"))
    # The token is dropped early, so that it does not expire on its way.
    return token, life_s - min(life_s / 10, 60)


def _life_s(stated: Any) -> float:
    """Read `expires_in`, which some servers write as text."""
    return float(stated) if re.fullmatch(r"-?[0-9]{1,10}(\.[0-9]+)?", str(stated)) else _UNSTATED_LIFE_S
