"""The credentials of one router."""

import hashlib
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

from router.catalog import Entry
from router.config.access import CALLER_VALUE, Signature
from router.config.settings import Settings
from router.credentials import signers
from router.credentials.jws import Jws
from router.credentials.oauth import Tokens
from router.credentials.placing import put, spellings
from router.credentials.reading import Reading, Stores
from router.credentials.recipe import AuthConfig, one, recipe_for, token_url
from router.credentials.scrubbing import MASK, Scrubber
from router.credentials.secrets import Rejected, fill, read_local
from router.model.caller import Caller
from router.model.clock import Clock
from router.model.errors import CredentialUnavailable
from router.openapi import Request
from router.transport import Channel, Network, Tls, Transport, UnusableTls


@dataclass(frozen=True, repr=False)
class Authenticated:
    """A request with its secrets, ready to send."""

    request: Request
    scrubber: Scrubber
    channel: Channel
    forget: Callable[[], bool]
    """Drops what was cached for it, after a 401. True if reading again could give something else."""


@dataclass(frozen=True, repr=False)
class _Parts:
    stores: Stores
    tokens: Tokens
    jws: Jws
    transport: Transport
    clock: Clock


@dataclass(frozen=True, repr=False)
class AuthPlan:
    """How one operation's requests are authenticated for one caller."""

    api: str
    _recipe: AuthConfig
    _caller: Caller
    _parts: _Parts

    def authenticate(self, request: Request, *, timeout_s: float) -> Authenticated:
        """May ask Vault or a token endpoint. Raises CredentialUnavailable."""
        reading = Reading(self._parts.stores, self._caller, time.monotonic() + timeout_s)
        with _without_causes():
            try:
                return self._authenticate(request, reading)
            except Rejected:
                if not reading.is_outdated():
                    raise
            return self._authenticate(request, Reading(self._parts.stores, self._caller, reading.ends))

    def masked(self, request: Request) -> Request:
        """With a mask wherever a secret or a signature would go."""
        for use in self._recipe.uses:
            request = put(request, use.place, MASK)
        signature = self._signature(request)
        for name in signature.headers if signature else ():
            request = put(request, f"header:{name}", MASK)
        return request

    def _authenticate(self, request: Request, reading: Reading) -> Authenticated:
        channel, oauth = self._channel(reading), self._recipe.oauth
        for use in self._recipe.uses:
            if use.reference:
                secret = reading.secret(use.reference)
            else:
                assert oauth
                secret = self._parts.tokens.get(oauth, channel, reading)
            forms = spellings(use.place, secret)
            reading.secrets += forms
            request = put(request, use.place, forms[0])
        if signature := self._signature(request):
            for name, value in self._signed(signature, request, reading).items():
                request = put(request, f"header:{name}", value)
        return Authenticated(request, Scrubber(reading.secrets), channel, reading.forget)

    def _channel(self, reading: Reading) -> Channel:
        proxy, login = self._recipe.proxy, None
        if proxy and proxy.password:
            login = reading.text(one(proxy.user)), reading.secret(one(proxy.password))
        channel = Channel(
            pool=self.api,
            tls=self._tls(reading),
            proxy=one(proxy.url) if proxy else None,
            proxy_login=login,
            direct=self._recipe.direct,
        )
        network = self._parts.transport.network
        # The transport does this again. Here a failure does not count against the provider, and the login is masked.
        if (login or network.is_set) and (login := network.complete(channel, self._recipe.server).proxy_login):
            reading.secrets += [login[1], *spellings("basic", ":".join(login))]
        return channel

    def _tls(self, reading: Reading) -> Tls:
        written = self._recipe.tls
        if written is None:
            return Tls()
        tls = Tls(
            certificate=reading.optional(one(written.certificate)),
            key=reading.optional(one(written.key)),
            key_password=reading.optional(one(written.key_password)),
            ca=reading.optional(one(written.ca)),
            public_roots=written.public_roots,
        )
        try:
            # Here, since a failure to send would count against the provider.
            self._parts.transport.check(tls)
        except UnusableTls as error:
            raise Rejected(
                f"The `tls` of {self.api} cannot be used: {error}.", hint="Correct what its references point to."
            ) from None
        return tls

    def _signature(self, request: Request) -> Signature | None:
        signature = self._recipe.signature
        return None if signature and signature.applies == "with_body" and not request.body else signature

    def _signed(self, signature: Signature, request: Request, reading: Reading) -> Mapping[str, str]:
        key, now = reading.optional(one(signature.key)), self._parts.clock.now()
        if signature.signer == "jws":
            return {signature.header: self._parts.jws.detached(signature, request.body or b"", key or "", now)}
        reading.secrets += [key] if key and key.isprintable() else []
        signing = signers.Signing(
            method=request.method,
            url=f"{self._recipe.server}{request.path}{'?' if request.query else ''}{request.query}",
            headers=request.headers,
            body=request.body or b"",
            key=key or None,
            kid=one(signature.kid) or None,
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
        stores, jws = Stores(settings, transport, clock, home), Jws()
        self._parts = _Parts(stores, Tokens(transport, clock, jws), jws, transport, clock)

    def plan(self, entry: Entry, caller: Caller) -> AuthPlan:
        """Uses no network. Raises CredentialUnavailable for what can be known to be missing."""
        recipe = self._recipe(entry)
        if recipe.exchanges and not caller.subject_token:
            raise CredentialUnavailable(
                f"{entry.operation.id} acts for a user by token exchange, and this caller has no subject_token.",
                hint="The host must give the user's token: Caller(..., subject_token=token).",
            )
        for reference in recipe.references:
            self._parts.stores.check(fill(reference, caller), reference)
        return AuthPlan(entry.operation.api, recipe, caller, self._parts)

    def holder(self, entry: Entry, caller: Caller) -> str | None:
        """Whose credential it is, if that depends on the caller. It is personal, and holds no secret."""
        try:
            recipe = self._recipe(entry)
            names = [fill(reference, caller) for reference in recipe.personal]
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
            recipe = recipe_for(entry.written_spec, entry.config, entry.security_schemes, environment, server)
            _check_pinned(entry, recipe, environment)
            self._recipes[entry] = recipe
        return recipe


def _check_pinned(entry: Entry, recipe: AuthConfig, environment: str) -> None:
    """A pinned version uses today's client, whose secret must not go to an endpoint that only an old spec names."""
    if entry.today and recipe.oauth and (oauth := entry.config.oauth):
        declared = [None, *(scheme.token_url for scheme in entry.load(entry.today.spec_hash).security_schemes.values())]
        if recipe.oauth.token_url not in {token_url(oauth, url, recipe.server, environment) for url in declared}:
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
