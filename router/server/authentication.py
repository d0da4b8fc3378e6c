"""From a bearer token to an identity. Nothing else in a request says who is calling."""

import threading
from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache, partial
from typing import Any, get_args

from joserfc import jwt
from joserfc.errors import InvalidKeyIdError, JoseError
from joserfc.jwk import KeySet
from joserfc.jws import JWSRegistry

from router.admin import oidc
from router.admin.keys import PREFIX, ApiKeys
from router.audit import people
from router.config.settings import OidcSettings
from router.exact import exactjson
from router.exact.paths import value_at
from router.facade.services import Services
from router.model.caller import Caller
from router.model.errors import InvalidArguments, RouterError, Unauthenticated
from router.model.identity import Identity, Role, is_name

_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512"]
_LOGIN_CLAIMS = ("sub", "upn", "preferred_username")
_KEYS_KEPT_S = 600
_REFETCH_AFTER_S = 10
"""An unknown key id may mean new keys, or an attempt to flood the issuer, so fetches are this far apart."""
_LEEWAY_S = 30
_LONGEST_TOKEN = 16_000


class _Registry(JWSRegistry):
    """Issuers add header parameters of their own, and certificates. One listed under `crit` is still refused."""

    max_header_length = _LONGEST_TOKEN


_REGISTRY = _Registry(algorithms=_ALGORITHMS, strict_check_header=False)


class Authenticator:
    """Turns a bearer token, which is a router-issued key or an OIDC JWT, into an identity."""

    def __init__(self, services: Services, keys: ApiKeys) -> None:
        self._keys = keys
        settings = services.settings.server.oidc
        self._link_names = lru_cache(maxsize=50_000)(partial(people.link, services.audit))
        self.issuer = Issuer(services, settings, self._link_names) if settings else None

    def identify(self, token: str, *resources: str) -> Identity:
        """Return the token's identity, or raise Unauthenticated without saying why. `resources` are extra audiences."""
        if token.startswith(PREFIX):
            identity = self._keys.verify(token)
            if identity and identity.caller.user and identity.roles != {"agent"}:
                self._link_names((identity.name,), identity.caller.user)
        else:
            claims = self.issuer and self.issuer.claims(token, self.issuer.settings.audience, *resources)
            identity = self.issuer.identity(claims, token) if self.issuer and claims else None
        if identity is None:
            raise Unauthenticated("The token is unknown, expired, revoked, or meant for another service.")
        return identity


class Issuer:
    """One OpenID provider, with its keys."""

    def __init__(
        self, services: Services, settings: OidcSettings, link_names: Callable[[tuple[str, ...], str], None]
    ) -> None:
        """`link_names` is told the names that each verified token gives a person, and that person's id."""
        self.settings = settings
        self._link_names = link_names
        self._services = services
        self._lock = threading.Lock()
        self._metadata: dict[str, Any] = {}
        self._keys: KeySet | None = None
        self._fetched_at = self._tried_at = float("-inf")

    def claims(self, token: str, *audiences: str) -> dict[str, Any] | None:
        """Return the token's claims, or None unless its signature, issuer, audience and times are all valid."""
        if len(token) > _LONGEST_TOKEN or token.count(".") != 2:
            return None
        wanted: Any = {
            "iss": {"essential": True, "value": self.settings.issuer},
            "aud": {"essential": True, "values": list(audiences)},
            "exp": {"essential": True},
        }
        try:
            try:
                claims = jwt.decode(token, self._key_set(_KEYS_KEPT_S), registry=_REGISTRY).claims
            except InvalidKeyIdError:
                claims = jwt.decode(token, self._key_set(_REFETCH_AFTER_S), registry=_REGISTRY).claims
            jwt.JWTClaimsRegistry(now=int(self._now()), leeway=_LEEWAY_S, **wanted).validate(claims)
        except (JoseError, ValueError, TypeError, LookupError, AttributeError, RecursionError):
            return None
        return claims

    def identity(self, claims: dict[str, Any], token: str | None) -> Identity | None:
        """Build an identity from verified claims, or return None if they do not describe a valid caller."""
        settings = self.settings
        person = next(filter(None, (_claim(claims, name) for name in settings.person_claims)), None)
        user, granted = _claim(claims, settings.user_claim), _claim(claims, settings.roles_claim) or ()
        agent, former_agent = self._agent(claims, user)
        attributes = {name: _claim(claims, path) for name, path in settings.attribute_claims.items()}
        try:
            names = set(granted.split() if isinstance(granted, str) else granted)
            caller = Caller(
                agent=agent or "",
                # A client that acts for nobody is its own subject.
                user=None if user == agent else user,
                roles=names,
                attributes={name: exactjson.plain(value) for name, value in attributes.items() if value is not None},
                subject_token=token,
                person=str(person) if person and user != agent else None,
                former_agent=former_agent,
            )
            expires_at = datetime.fromtimestamp(claims["exp"], UTC)
        except (InvalidArguments, TypeError, ValueError, OverflowError, OSError):
            return None
        # Not only where the caller has a user: an ID token often names no application, so its subject is the agent.
        if logins := tuple(str(name) for name in (user, *map(claims.get, _LOGIN_CLAIMS)) if is_name(name)):
            self._link_names(logins, str(person or logins[0]))
        roles = (
            role for role in get_args(Role) if names.intersection(settings.role_names.get(role, [f"router:{role}"]))
        )
        return Identity(name=caller.user or caller.agent, roles=frozenset(roles), caller=caller, expires_at=expires_at)

    def _agent(self, claims: dict[str, Any], user: Any) -> tuple[Any, Any]:
        """Return the application that holds the token, and the name that release 0.1.0 gave it if that differs."""
        if agent := _claim(claims, self.settings.agent_claim) or claims.get("client_id"):
            return agent, None
        # Entra ID's v1 tokens and Okta's name the application in their own ways.
        application, subject = claims.get("appid") or claims.get("cid"), claims.get("sub")
        acts_for_subject = subject == user and subject not in (application, claims.get("oid"))
        if application and acts_for_subject:
            return application, subject
        # Otherwise a new name would gain nothing, and would cut the caller off from what it has stored.
        return subject or application, None

    def endpoint(self, name: str) -> str:
        """Return an endpoint's URL from the discovery document. Raises UpstreamFailed."""
        metadata = self._metadata or oidc.discovery_document(self._services.transport, self.settings)
        # A document that lacks the endpoint is fetched again next time.
        self._metadata = metadata if name in metadata else {}
        return oidc.endpoint(metadata, name)

    def _key_set(self, newer_than_s: float) -> KeySet:
        with self._lock:
            now = self._now()
            if now - self._fetched_at >= newer_than_s and now - self._tried_at >= _REFETCH_AFTER_S:
                self._tried_at = now
                try:
                    url = self.settings.jwks_url or self.endpoint("jwks_uri")
                    published: Any = oidc.key_set(self._services.transport, url)
                    self._keys, self._fetched_at = KeySet.import_key_set(published), now
                except (RouterError, JoseError, ValueError, LookupError, TypeError):
                    # The keys in hand serve through a short outage.
                    if now - self._fetched_at >= 6 * _KEYS_KEPT_S:
                        self._keys = None
            if self._keys is None:
                raise oidc.unusable("its keys cannot be fetched")
            return self._keys

    def _now(self) -> float:
        return self._services.clock.now().timestamp()


def _claim(claims: dict[str, Any], path: str) -> Any:
    return value_at(claims, [path] if path in claims else path.split("."))
