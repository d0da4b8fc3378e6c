"""Authenticates requests: `Credentials.plan` checks what is needed, and `AuthPlan.authenticate` adds it."""

import hashlib
import time
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping, Sequence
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
from router.credentials.root_keys import root_store
from router.credentials.scrubbing import MASK, SHORTEST, Scrubber
from router.credentials.secrets import CallerValueMissing, SecretRejected, fill_reference, read_local
from router.credentials.signers import JwsSigner
from router.credentials.stores import RequestSecrets, SecretStores
from router.keyring import RootStore
from router.model.caller import Caller
from router.model.clock import Clock
from router.model.errors import CredentialUnavailable
from router.openapi import HttpRequest
from router.transport import Channel, Network, TlsMaterial, Transport, UnusableTls

_NO_AUTH = AuthConfig(server="", placements=(), oauth=None, tls=None, proxy=None, direct=True, signature=None)


def secret_forms(place: str, secret: str) -> list[str]:
    """List the forms of a secret that a provider could repeat. The first is the one to send."""
    if place != "basic":
        return [secret, secret.rpartition(" ")[2]]
    # Some providers take a key as the user name, with no password or a stand-in such as `X`.
    user, _, password = secret.partition(":")
    return [b64encode(f"{user}:{password}".encode()).decode(), secret, password if len(password) >= SHORTEST else user]


def put_secret(request: HttpRequest, place: str, secret: str) -> HttpRequest:
    """Return the request with a secret in its place, replacing whatever was there."""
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
    """Drops its cached secrets, after a 401. Returns True if reading them again could give something else."""
    secrets: Sequence[str] = ()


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
    _config: AuthConfig
    _caller: Caller
    _services: _AuthServices

    def authenticate(self, request: HttpRequest, *, timeout_s: float) -> AuthenticatedRequest:
        """Add secrets and a signature, asking Vault or a token endpoint if need be. Raises CredentialUnavailable."""
        secrets = RequestSecrets(self._services.stores, self._caller, time.monotonic() + timeout_s)
        with _without_causes():
            try:
                return self._authenticate(request, secrets)
            except SecretRejected:
                if not secrets.is_outdated():
                    raise
            return self._authenticate(request, RequestSecrets(self._services.stores, self._caller, secrets.deadline))

    def masked(self, request: HttpRequest) -> HttpRequest:
        """Return the request with a mask wherever a secret or a signature would go."""
        for placement in self._config.placements:
            request = put_secret(request, placement.place, MASK)
        signature = self._signature(request)
        for name in signature.headers if signature else ():
            request = put_secret(request, f"header:{name}", MASK)
        return request

    def fingerprint(self, signed: AuthenticatedRequest) -> str:
        """Return a hash that differs between callers, and whenever a secret or the client's certificate does."""
        caller, tls = self._caller, signed.channel.tls
        who = caller.agent, caller.user, sorted(caller.roles), sorted(map(repr, caller.attributes.items()))
        parts = who, caller.subject_token, self._config.identity, sorted(set(signed.secrets)), tls.certificate
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def _authenticate(self, request: HttpRequest, secrets: RequestSecrets) -> AuthenticatedRequest:
        channel = self._channel(secrets)
        oauth = self._config.oauth
        for placement in self._config.placements:
            if placement.reference:
                secret = secrets.secret(placement.reference)
            else:
                assert oauth
                secret = self._services.tokens.get(oauth, channel, secrets)
            forms = secret_forms(placement.place, secret)
            secrets.to_scrub += forms
            request = put_secret(request, placement.place, forms[0])
        if signature := self._signature(request):
            for name, value in self._signed(signature, request, secrets).items():
                request = put_secret(request, f"header:{name}", value)
        return AuthenticatedRequest(request, Scrubber(secrets.to_scrub), channel, secrets.forget, secrets.to_scrub)

    def _channel(self, secrets: RequestSecrets) -> Channel:
        proxy, login = self._config.proxy, None
        if proxy and proxy.password:
            login = secrets.text(resolved_text(proxy.user)), secrets.secret(resolved_text(proxy.password))
        channel = Channel(
            pool=self.api,
            tls=self._tls(secrets),
            proxy=resolved_text(proxy.url) if proxy else None,
            proxy_login=login,
            direct=self._config.direct,
        )
        network = self._services.transport.network
        # The transport does this again. Here a failure does not count against the provider, and the login is masked.
        if login or network.is_set:
            login = network.complete(channel, self._config.server).proxy_login
        if login:
            secrets.to_scrub += [login[1], *secret_forms("basic", ":".join(login))]
        return channel

    def _tls(self, secrets: RequestSecrets) -> TlsMaterial:
        written = self._config.tls
        if written is None:
            return TlsMaterial()
        tls = TlsMaterial(
            certificate=secrets.optional(resolved_text(written.certificate)),
            key=secrets.optional(resolved_text(written.key)),
            key_password=secrets.optional(resolved_text(written.key_password)),
            ca=secrets.optional(resolved_text(written.ca)),
            public_roots=written.public_roots,
        )
        try:
            # Here, since a failure to send would count against the provider.
            self._services.transport.check(tls)
        except UnusableTls as error:
            raise SecretRejected(
                f"The `tls` of {self.api} cannot be used: {error}.", hint="Correct what its references point to."
            ) from None
        return tls

    def _signature(self, request: HttpRequest) -> Signature | None:
        signature = self._config.signature
        if signature and signature.applies == "with_body" and not request.body:
            return None
        return signature

    def _signed(self, signature: Signature, request: HttpRequest, secrets: RequestSecrets) -> Mapping[str, str]:
        key = secrets.optional(resolved_text(signature.key))
        now = self._services.clock.now()
        if signature.signer == "jws":
            return {signature.header: self._services.jws.detached(signature, request.body or b"", key or "", now)}
        if key and key.isprintable():
            secrets.to_scrub.append(key)
        signing = signers.Signing(
            method=request.method,
            url=request.url(self._config.server),
            headers=request.headers,
            body=request.body or b"",
            key=key or None,
            kid=resolved_text(signature.kid) or None,
            options=signature.options,
            now=now,
            timeout_s=secrets.remaining_s,
        )
        return signers.sign(signature, signing)


def open_transport(settings: Settings, clock: Clock, home: Path) -> Transport:
    """Create a transport with the certificate authorities and the proxy that the settings name."""
    return Transport(
        Network(settings.network, partial(read_local, home.absolute()), clock), settings.gateway.connections
    )


class Credentials:
    """The credential service of one router. It owns the secret stores and the token cache."""

    def __init__(self, settings: Settings, transport: Transport, clock: Clock, home: Path) -> None:
        self._settings, self._home = settings, home
        self._is_withheld = False
        self._configs: WeakKeyDictionary[Entry, AuthConfig] = WeakKeyDictionary()
        stores, jws = SecretStores(settings, transport, clock, home), JwsSigner()
        self._services = _AuthServices(stores, OAuthTokens(transport, clock, jws), jws, transport, clock)

    def root_store(self) -> RootStore:
        """Return the place of the keyring's root keys: the folder, or Vault."""
        return root_store(self._settings, self._home, lambda: self._services.stores)

    def plan(self, entry: Entry, caller: Caller) -> AuthPlan:
        """Check, without the network, that a caller's requests can be authenticated. Raises CredentialUnavailable."""
        config = self._config(entry)
        if config.exchanges_token and not caller.subject_token:
            raise CallerValueMissing(
                f"{entry.operation.id} acts for a user by token exchange, and this caller has no subject_token.",
                hint="The host must give the user's token: Caller(..., subject_token=token).",
            )
        for reference in config.references:
            self._services.stores.check(fill_reference(reference, caller), reference)
        return AuthPlan(entry.operation.api, config, caller, self._services)

    def plan_without_caller(self, api: str, config: AuthConfig) -> AuthPlan:
        """Return how the router's own requests to an API are authenticated, such as those for its schema."""
        return AuthPlan(api, _NO_AUTH if self._is_withheld else config, Caller(agent="router"), self._services)

    def holder(self, entry: Entry, caller: Caller) -> str | None:
        """Name the credential's owner, if it depends on the caller. The name is personal data, but no secret."""
        try:
            config = self._config(entry)
            names = [fill_reference(reference, caller) for reference in config.caller_references]
        except CredentialUnavailable:
            return None  # `plan` says why.
        if config.exchanges_token and caller.user:
            names.append(f"user:{caller.user}")
        elif config.exchanges_token and caller.subject_token:
            names.append(f"token:{hashlib.sha256(caller.subject_token.encode()).hexdigest()}")
        return " ".join(names) or None

    def read(self, reference: str) -> str:
        """Read one of the deployment's own secrets, such as a model's key."""
        if CALLER_VALUE.search(reference):
            raise CredentialUnavailable(
                "A credential in the settings cannot depend on the caller.",
                hint="Use `{caller.NAME}` only in a manifest.",
            )
        deadline = time.monotonic() + self._settings.vault.timeout_s
        with _without_causes():
            return self._services.stores.read(reference, reference, deadline)[0]

    def withhold(self) -> None:
        """Authenticate no operation from now on, since its provider is a fake that must not be shown a secret."""
        self._is_withheld = True

    def check_vault(self) -> None:
        """Raises CredentialUnavailable unless the router can log in to Vault."""
        with _without_causes():
            self._services.stores.check_vault(time.monotonic() + self._settings.vault.timeout_s)

    def close(self) -> None:
        self._services.stores.close()
        self._services.tokens.clear()
        self._services.jws.clear()

    def _config(self, entry: Entry) -> AuthConfig:
        if self._is_withheld:
            return _NO_AUTH
        if (config := self._configs.get(entry)) is None:
            environment = self._settings.environment
            server = entry.server(environment) or ""
            config = auth_config_for(entry.written_spec, entry.config, entry.security_schemes, environment, server)
            _check_pinned(entry, config, environment)
            self._configs[entry] = config
        return config


def _check_pinned(entry: Entry, config: AuthConfig, environment: str) -> None:
    """Refuse to send today's client secret to a token endpoint that only a pinned, older spec names."""
    if entry.today and config.oauth and (oauth := entry.config.oauth):
        declared = [None, *(scheme.token_url for scheme in entry.load(entry.today.spec_hash).security_schemes.values())]
        if config.oauth.token_url not in {
            resolve_token_url(oauth, url, config.server, environment) for url in declared
        }:
            raise CredentialUnavailable(
                f"That version of {entry.operation.api} names a token endpoint that is no longer used.",
                hint="Call the current version instead of pinning one, or give `oauth.token_url` in the manifest.",
            )


@contextmanager
def _without_causes() -> Iterator[None]:
    """Detach a library's error, which may hold a secret. Error reporters would find it despite `from None`."""
    try:
        yield
    except CredentialUnavailable as error:
        error.__context__ = error.__cause__ = None
        raise
