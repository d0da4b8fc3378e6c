"""The credentials of one router."""

import hashlib
import time
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from urllib.parse import quote, unquote_plus
from weakref import WeakKeyDictionary

from router.catalog import Entry
from router.config.access import CALLER_VALUE, Signature
from router.config.settings import Settings
from router.credentials import signers
from router.credentials.auth_config import AuthConfig, auth_config_for, resolve_token_url, resolved_text
from router.credentials.oauth import OAuthTokens
from router.credentials.scrubbing import MASK, SHORTEST, Scrubber
from router.credentials.secrets import SecretRejected, fill_reference, read_local
from router.credentials.signers import JwsSigner
from router.credentials.stores import RequestSecrets, SecretStores
from router.model.caller import Caller
from router.model.clock import Clock
from router.model.errors import CredentialUnavailable
from router.openapi import HttpRequest
from router.transport import Channel, Network, TlsMaterial, Transport, UnusableTls


def secret_forms(place: str, secret: str) -> list[str]:
    """The forms of a secret that a provider could repeat. The first is the one to send."""
    if place != "basic":
        return [secret, secret.rpartition(" ")[2]]
    # Some providers take a key as the user name, with no password or a stand-in such as `X`.
    user, _, password = secret.partition(":")
    return [b64encode(f"{user}:{password}".encode()).decode(), secret, password if len(password) >= SHORTEST else user]


def put_secret(request: HttpRequest, place: str, secret: str) -> HttpRequest:
    where, _, name = place.partition(":")
    if where == "query":
        pairs = [pair for pair in request.query.split("&") if pair and unquote_plus(pair.partition("=")[0]) != name]
        value = MASK if secret == MASK else quote(secret, safe="")
        return replace(request, query="&".join([*pairs, f"{quote(name, safe='')}={value}"]))
    if where == "cookie":
        sent = [pair for key, value in request.headers if key.lower() == "cookie" for pair in value.split("; ")]
        others = [pair for pair in sent if pair.partition("=")[0] != name]
        name, secret = "Cookie", "; ".join([*others, f"{name}={secret}"])
    elif where != "header":
        name, secret = "Authorization", f"{where.capitalize()} {secret}"
    kept = [pair for pair in request.headers if pair[0].lower() != name.lower()]
    return replace(request, headers=(*kept, (name, secret)))


@dataclass(frozen=True, repr=False)
class AuthenticatedRequest:
    """A request with its secrets, ready to send."""

    request: HttpRequest
    scrubber: Scrubber
    channel: Channel
    forget: Callable[[], bool]
    """Drops what was cached for it, after a 401. True if reading again could give something else."""


@dataclass(frozen=True, repr=False)
class _AuthServices:
    stores: SecretStores
    tokens: OAuthTokens
    jws: JwsSigner
    transport: Transport
    clock: Clock


@dataclass(frozen=True, repr=False)
class AuthPlan:
    """How one operation's requests are authenticated for one caller."""

    api: str
    _recipe: AuthConfig
    _caller: Caller
    _parts: _AuthServices

    def authenticate(self, request: HttpRequest, *, timeout_s: float) -> AuthenticatedRequest:
        """May ask Vault or a token endpoint. Raises CredentialUnavailable."""
        reading = RequestSecrets(self._parts.stores, self._caller, time.monotonic() + timeout_s)
        with _without_causes():
            try:
                return self._authenticate(request, reading)
            except SecretRejected:
                if not reading.is_outdated():
                    raise
            return self._authenticate(request, RequestSecrets(self._parts.stores, self._caller, reading.ends))

    def masked(self, request: HttpRequest) -> HttpRequest:
        """With a mask wherever a secret or a signature would go."""
        for use in self._recipe.uses:
            request = put_secret(request, use.place, MASK)
        signature = self._signature(request)
        for name in signature.headers if signature else ():
            request = put_secret(request, f"header:{name}", MASK)
        return request

    def _authenticate(self, request: HttpRequest, reading: RequestSecrets) -> AuthenticatedRequest:
        channel, oauth = self._channel(reading), self._recipe.oauth
        for use in self._recipe.uses:
            if use.reference:
                secret = reading.secret(use.reference)
            else:
                assert oauth
                secret = self._parts.tokens.get(oauth, channel, reading)
            forms = secret_forms(use.place, secret)
            reading.secrets += forms
            request = put_secret(request, use.place, forms[0])
        if signature := self._signature(request):
            for name, value in self._signed(signature, request, reading).items():
                request = put_secret(request, f"header:{name}", value)
        return AuthenticatedRequest(request, Scrubber(reading.secrets), channel, reading.forget)

    def _channel(self, reading: RequestSecrets) -> Channel:
        proxy, login = self._recipe.proxy, None
        if proxy and proxy.password:
            login = reading.text(resolved_text(proxy.user)), reading.secret(resolved_text(proxy.password))
        channel = Channel(
            pool=self.api,
            tls=self._tls(reading),
            proxy=resolved_text(proxy.url) if proxy else None,
            proxy_login=login,
            direct=self._recipe.direct,
        )
        network = self._parts.transport.network
        # The transport does this again. Here a failure does not count against the provider, and the login is masked.
        if (login or network.is_set) and (login := network.complete(channel, self._recipe.server).proxy_login):
            reading.secrets += [login[1], *secret_forms("basic", ":".join(login))]
        return channel

    def _tls(self, reading: RequestSecrets) -> TlsMaterial:
        written = self._recipe.tls
        if written is None:
            return TlsMaterial()
        tls = TlsMaterial(
            certificate=reading.optional(resolved_text(written.certificate)),
            key=reading.optional(resolved_text(written.key)),
            key_password=reading.optional(resolved_text(written.key_password)),
            ca=reading.optional(resolved_text(written.ca)),
            public_roots=written.public_roots,
        )
        try:
            # Here, since a failure to send would count against the provider.
            self._parts.transport.check(tls)
        except UnusableTls as error:
            raise SecretRejected(
                f"The `tls` of {self.api} cannot be used: {error}.", hint="Correct what its references point to."
            ) from None
        return tls

    def _signature(self, request: HttpRequest) -> Signature | None:
        signature = self._recipe.signature
        return None if signature and signature.applies == "with_body" and not request.body else signature

    def _signed(self, signature: Signature, request: HttpRequest, reading: RequestSecrets) -> Mapping[str, str]:
        key, now = reading.optional(resolved_text(signature.key)), self._parts.clock.now()
        if signature.signer == "jws":
            return {signature.header: self._parts.jws.detached(signature, request.body or b"", key or "", now)}
        reading.secrets += [key] if key and key.isprintable() else []
        signing = signers.Signing(
            method=request.method,
            url=f"{self._recipe.server}{request.path}{'?' if request.query else ''}{request.query}",
            headers=request.headers,
            body=request.body or b"",
            key=key or None,
            kid=resolved_text(signature.kid) or None,
            options=signature.options,
            now=now,
            timeout_s=reading.remaining_s,
        )
        return signers.sign(signature, signing)


def open_transport(settings: Settings, clock: Clock, home: Path) -> Transport:
    """A transport with the authorities and the proxy that the settings name."""
    return Transport(Network(settings.network, partial(read_local, home.absolute()), clock))


class Credentials:
    def __init__(self, settings: Settings, transport: Transport, clock: Clock, home: Path) -> None:
        self._settings = settings
        self._recipes: WeakKeyDictionary[Entry, AuthConfig] = WeakKeyDictionary()
        stores, jws = SecretStores(settings, transport, clock, home), JwsSigner()
        self._parts = _AuthServices(stores, OAuthTokens(transport, clock, jws), jws, transport, clock)

    def plan(self, entry: Entry, caller: Caller) -> AuthPlan:
        """Uses no network. Raises CredentialUnavailable for what can be known to be missing."""
        recipe = self._recipe(entry)
        if recipe.exchanges and not caller.subject_token:
            raise CredentialUnavailable(
                f"{entry.operation.id} acts for a user by token exchange, and this caller has no subject_token.",
                hint="The host must give the user's token: Caller(..., subject_token=token).",
            )
        for reference in recipe.references:
            self._parts.stores.check(fill_reference(reference, caller), reference)
        return AuthPlan(entry.operation.api, recipe, caller, self._parts)

    def holder(self, entry: Entry, caller: Caller) -> str | None:
        """Whose credential it is, if that depends on the caller. It is personal, and holds no secret."""
        try:
            recipe = self._recipe(entry)
            names = [fill_reference(reference, caller) for reference in recipe.personal]
        except CredentialUnavailable:
            return None  # `plan` says why.
        if recipe.exchanges and caller.user:
            names.append(f"user:{caller.user}")
        elif recipe.exchanges and caller.subject_token:
            names.append(f"token:{hashlib.sha256(caller.subject_token.encode()).hexdigest()}")
        return " ".join(names) or None

    def read(self, reference: str) -> str:
        """A secret of the deployment's own, such as a model's key."""
        if CALLER_VALUE.search(reference):
            raise CredentialUnavailable(
                "A reference in the settings depends on a caller.", hint="Use `{caller.NAME}` only in a manifest."
            )
        with _without_causes():
            return self._parts.stores.read(reference, reference, time.monotonic() + self._settings.vault.timeout_s)[0]

    def check_vault(self) -> None:
        """Raises CredentialUnavailable unless the router can log in to Vault."""
        with _without_causes():
            self._parts.stores.check_vault(time.monotonic() + self._settings.vault.timeout_s)

    def close(self) -> None:
        self._parts.stores.close()
        self._parts.tokens.clear()
        self._parts.jws.clear()

    def _recipe(self, entry: Entry) -> AuthConfig:
        if (recipe := self._recipes.get(entry)) is None:
            environment = self._settings.environment
            server = entry.server(environment) or ""
            recipe = auth_config_for(entry.written_spec, entry.config, entry.security_schemes, environment, server)
            _check_pinned(entry, recipe, environment)
            self._recipes[entry] = recipe
        return recipe


def _check_pinned(entry: Entry, recipe: AuthConfig, environment: str) -> None:
    """A pinned version uses today's client, whose secret must not go to an endpoint that only an old spec names."""
    if entry.today and recipe.oauth and (oauth := entry.config.oauth):
        declared = [None, *(scheme.token_url for scheme in entry.load(entry.today.spec_hash).security_schemes.values())]
        if recipe.oauth.token_url not in {
            resolve_token_url(oauth, url, recipe.server, environment) for url in declared
        }:
            raise CredentialUnavailable(
                f"That version of {entry.operation.api} names a token endpoint that is no longer used.",
                hint="Pin no version, or give `oauth.token_url` in the manifest.",
            )


@contextmanager
def _without_causes() -> Iterator[None]:
    """`from None` only hides a library's error, which may hold a secret; error reporters still find it."""
    try:
        yield
    except CredentialUnavailable as error:
        error.__context__ = error.__cause__ = None
        raise
