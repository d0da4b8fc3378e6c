"""Reads secrets from Vault's KV version 2, and keeps the router logged in.

hvac runs over the router's transport. Its own client reads ~/.vault-token, follows redirects with the token, takes
proxies from the environment, logs paths through urllib3, quotes replies in its errors, and has no total deadline.
"""

import json
import logging
import math
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from hvac.adapters import Adapter
from hvac.api.auth_methods import AppRole, Kubernetes, Token
from hvac.api.secrets_engines import KvV2

from router.config.access import VaultSettings, is_reference, vault_parts
from router.credentials.cache import ExpiringCache
from router.credentials.secrets import SecretMissing, one_line, read_local
from router.exact import exactjson
from router.model.clock import Clock
from router.model.errors import CredentialUnavailable
from router.transport import Channel, TlsMaterial, Transport, TransportError
from router.transport.refusals import RefusedLogin, RefusedLogins

_LARGEST_REPLY = 2_000_000


class VaultFailure(Exception):
    """A request to Vault failed. The message holds nothing of the request or the reply."""

    def __init__(self, reason: str, status: int | None = None) -> None:
        super().__init__(reason)
        self.status = status


class VaultClient:
    """The few requests that the router makes, with one token and one deadline. Each raises VaultFailure."""

    def __init__(
        self, settings: VaultSettings, transport: Transport, channel: Channel, token: str, deadline: float
    ) -> None:
        self._settings = settings
        self._adapter = _HvacAdapter(settings, transport, channel, token, deadline)

    def read(self, mount: str, path: str) -> dict[str, Any]:
        reply = KvV2(self._adapter).read_secret_version(path, mount_point=mount, raise_on_deleted_version=True)
        return _part(_part(reply, "data"), "data")

    def create(self, mount: str, path: str, values: dict[str, str]) -> None:
        """Write a secret, unless there is one at that path."""
        KvV2(self._adapter).create_or_update_secret(path, values, cas=0, mount_point=mount)

    def log_in(self, role: str, proof: str | None) -> dict[str, Any]:
        method: Any = AppRole if self._settings.login == "approle" else Kubernetes
        mount = self._settings.login_mount or self._settings.login
        return _part(method(self._adapter).login(role, proof, use_token=False, mount_point=mount), "auth")

    def look_up(self) -> dict[str, Any]:
        return _part(Token(self._adapter).lookup_self(), "data")

    def renew(self) -> dict[str, Any]:
        return _part(Token(self._adapter).renew_self(), "auth")


def _part(reply: Any, name: str) -> dict[str, Any]:
    if isinstance(reply, dict) and isinstance(part := reply.get(name), dict):
        return part
    raise VaultFailure("its reply has an unexpected shape", 200)


class _HvacAdapter(Adapter):
    def __init__(
        self, settings: VaultSettings, transport: Transport, channel: Channel, token: str, deadline: float
    ) -> None:
        # The base class would only make a session of `requests`.
        self._settings, self._transport, self._channel, self._deadline = settings, transport, channel, deadline
        self._headers = {
            "X-Vault-Request": "true",
            "X-Vault-Token": token,
            "X-Vault-Namespace": settings.namespace,
            "Content-Type": "application/json",
        }

    def get_login_token(self, response: Any) -> Any:
        return _part(response, "auth").get("client_token")

    def request(self, method: str, url: str, headers: Any = None, raise_exception: bool = True, **more: Any) -> Any:
        try:
            reply = self._transport.send(
                method.upper(),
                f"{self._settings.address}{url}",
                headers=[(name, value) for name, value in self._headers.items() if value],
                body=json.dumps(more["json"]).encode() if "json" in more else None,
                timeout_s=min(self._deadline - time.monotonic(), self._settings.timeout_s),
                max_bytes=_LARGEST_REPLY,
                channel=self._channel,
            )
        except TransportError as error:
            raise VaultFailure(str(error)) from None
        if reply.status != 200:
            raise VaultFailure(f"it answered HTTP {reply.status}", reply.status)
        try:
            return exactjson.loads(reply.body)
        except (ValueError, RecursionError):
            return None


_log = logging.getLogger("router.credentials")
_WRONG_SECRET_PAUSE_S = 3600
"""Vault locks an AppRole after five failed logins, and forgets them only after 15 minutes without another."""
_OTHER_REFUSAL_PAUSE_S = 60
"""Other refusals count towards no lockout, and may be of a good secret: a locked role answers 403 to everyone."""
_REFUSALS_FOLDER = "cache/refused-logins"


@dataclass(frozen=True)
class _VaultSession:
    token: str = field(repr=False)
    ttl_s: float
    """As first granted; 0 if it never expires."""
    renewable: bool
    due: float
    """When half of what was last granted has passed."""
    expires: float


class VaultLogin:
    """The router's own Vault token: gets it, renews it and replaces it."""

    def __init__(self, settings: VaultSettings, transport: Transport, clock: Clock, home: Path) -> None:
        self._settings, self._transport, self._clock, self._home = settings, transport, clock, home.absolute()
        self._given = settings.login == "token"
        self._session: _VaultSession | None = None
        # The doctor may be run where there is no home, and must not make one.
        self._refusals = RefusedLogins(clock, self._home / _REFUSALS_FOLDER if home.is_dir() else None)
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._renewal_thread: threading.Thread | None = None

    def client(self, token: str, deadline: float) -> VaultClient:
        ca = self._settings.ca and self._read(self._settings.ca)
        return VaultClient(
            self._settings, self._transport, Channel(pool="vault", tls=TlsMaterial(ca=ca)), token, deadline
        )

    def token(self, deadline: float) -> str:
        """Return a live token, logging in or renewing if that is due. Raises VaultFailure or CredentialUnavailable."""
        if not self._lock.acquire(timeout=max(deadline - time.monotonic(), 0)):
            raise VaultFailure("logging in did not end before the deadline")
        try:
            self._session = session = self._with_given_token(deadline) if self._given else self._with_login(deadline)
            if self._given and session.renewable and self._renewal_thread is None:
                self._renewal_thread = threading.Thread(target=self._keep_alive, name="vault-renewal", daemon=True)
                self._renewal_thread.start()
            return session.token
        finally:
            self._lock.release()

    def drop_if_dead(self, token: str, deadline: float) -> bool:
        """Forget the token if it is dead. Vault also answers 403 to a path outside the token's policy."""
        if self._given or self._look_up(token, deadline) is not None:
            return False
        with self._lock:
            if self._session and self._session.token == token:
                self._session = None
        return True

    def close(self) -> None:
        self._closed.set()
        if self._renewal_thread:
            self._renewal_thread.join(self._settings.timeout_s)

    def _with_given_token(self, deadline: float) -> _VaultSession:
        # Read each time: Vault Agent replaces its file.
        token = one_line(self._read(self._settings.token), self._settings.token)
        session = self._session
        if session is None or session.token != token:
            facts = self._look_up(token, deadline) or {}
            session = self._session_of(token, facts.get("ttl"), facts)
        if session.renewable and self._now() >= session.due:
            if renewed := self._renewed(session, deadline):
                return renewed
            pause_s = session.ttl_s / 8 if self._now() < session.expires else _WRONG_SECRET_PAUSE_S
            return replace(session, due=self._now() + pause_s)
        return session

    def _with_login(self, deadline: float) -> _VaultSession:
        session = self._session
        if session and self._now() < session.due:
            return session
        renewed = self._renewed(session, deadline) if session and session.renewable else None
        # A short grant means that the token is near its greatest age, which no renewal passes.
        if renewed and renewed.due - self._now() > renewed.ttl_s / 4:
            return renewed
        return self._log_in(deadline)

    def _log_in(self, deadline: float) -> _VaultSession:
        settings = self._settings
        role = settings.role or (self._read(settings.role_id) if is_reference(settings.role_id) else settings.role_id)
        reference = settings.jwt if settings.login == "kubernetes" else settings.secret_id
        proof = reference and self._read(reference)
        login = (settings.address, settings.namespace, settings.login_mount or settings.login, role, proof)
        if refusal := self._refusals.find(login):
            raise self._refused(refusal)
        try:
            grant = self.client("", deadline).log_in(role, proof)
        except VaultFailure as failure:
            if failure.status not in (400, 401, 403, 404, 500):
                raise
            wrong_secret = settings.login == "approle" and failure.status in (400, 401)
            pause_s = _WRONG_SECRET_PAUSE_S if wrong_secret else _OTHER_REFUSAL_PAUSE_S
            raise self._refused(self._refusals.add(login, str(failure), pause_s=pause_s)) from None
        return self._session_of(str(grant.get("client_token") or ""), grant.get("lease_duration"), grant)

    def _refused(self, refusal: RefusedLogin) -> CredentialUnavailable:
        return CredentialUnavailable(
            f"Vault refused the {self._settings.login} login: {refusal.reason}. {refusal.advice}.",
            hint="Check the role, its secret and `login_mount` under [vault] in router.toml, and that the role is not "
            f"locked. To try the same secret sooner, delete {_REFUSALS_FOLDER} in the home and restart.",
        )

    def _renewed(self, session: _VaultSession, deadline: float) -> _VaultSession | None:
        try:
            grant = self.client(session.token, deadline).renew()
        except VaultFailure as failure:
            _log.info("The Vault token was not renewed: %s.", failure)
            return None
        return replace(self._session_of(session.token, grant.get("lease_duration"), grant), ttl_s=session.ttl_s)

    def _look_up(self, token: str, deadline: float) -> Mapping[str, Any] | None:
        try:
            return self.client(token, deadline).look_up()
        except VaultFailure as failure:
            if failure.status != 403:
                raise
            return None

    def _session_of(self, token: str, ttl: Any, facts: Mapping[str, Any]) -> _VaultSession:
        ttl_s = ttl if isinstance(ttl, int) and 0 < ttl < 2**40 else 0
        now, life_s = self._now(), ttl_s or math.inf
        return _VaultSession(token, ttl_s, bool(ttl_s and facts.get("renewable")), now + life_s / 2, now + life_s)

    def _keep_alive(self) -> None:
        """Renew a given token in the background: if it lapsed overnight, no login could replace it."""
        while not self._closed.wait(min(self._session.ttl_s / 8 if self._session else 0, 60) or 60):
            try:
                self.token(time.monotonic() + self._settings.timeout_s)
            except (VaultFailure, CredentialUnavailable) as failure:
                _log.warning("The Vault token was not renewed: %s", failure)

    def _read(self, reference: str) -> str:
        return read_local(self._home, reference)

    def _now(self) -> float:
        return self._clock.now().timestamp()


_HINTS = {
    200: "Check that `vault.address` is a Vault, and that the mount is KV version 2.",
    307: "Redirects are not followed. Give the active node, or its load balancer, as `vault.address`.",
    403: "Check that the router's Vault token is alive, and that its policy may read MOUNT/data/PATH.",
    404: "Put the secret there. The mount must be KV version 2, and the path is written without `data/`.",
    503: "Vault is sealed or has no active node. Try again when it is back.",
}


class Vault:
    """Reads `vault:` references, and caches each secret for a short while."""

    def __init__(self, settings: VaultSettings, transport: Transport, clock: Clock, home: Path) -> None:
        self._cache_s = settings.cache_s
        self._login = VaultLogin(settings, transport, clock, home)
        self._cache: ExpiringCache[dict[str, Any]] = ExpiringCache(clock, "Vault")

    def read(self, reference: str, shown: str, deadline: float) -> tuple[str, Callable[[], None]]:
        """Return the secret, and a function that drops it from the cache."""
        try:
            mount, path, key = vault_parts(reference)
        except ValueError as error:
            raise CredentialUnavailable(f"A Vault reference is malformed: {error}.") from None
        # Kept whole, so that a certificate and its key are always of the same version.
        secret = self._cache.get((mount, path), partial(self._fetch, mount, path, shown, deadline), deadline)
        drop = partial(self._cache.drop, (mount, path), secret)
        value = secret.get(key)
        if isinstance(value, bool) or not isinstance(value, str | int) or not str(value).strip():
            drop()
            raise SecretMissing(
                f"The credential {shown} is not set: the secret has no text under that key.",
                hint="Add the key to the secret, or correct what follows `#`.",
            )
        return str(value).strip(), drop

    def create(self, reference: str, value: str, deadline: float) -> None:
        """Write a new secret. Raises CredentialUnavailable."""
        mount, path, key = vault_parts(reference)
        try:
            self._login.client(self._login.token(deadline), deadline).create(mount, path, {key: value})
        except VaultFailure as failure:
            hint = f"Check that Vault is up, and that the router's policy may create {mount}/data/{path}."
            raise CredentialUnavailable(f"Vault did not store {reference}: {failure}.", hint=hint) from None

    def check_login(self, deadline: float) -> None:
        """Raises CredentialUnavailable unless Vault accepts the router's token."""
        try:
            self._login.client(self._login.token(deadline), deadline).look_up()
        except VaultFailure as failure:
            hint = "Check that Vault is up and unsealed, and `address` and `ca` under [vault] in router.toml."
            if failure.status == 403:
                hint = "Give the router a live token, whose policy may read auth/token/lookup-self."
            raise CredentialUnavailable(f"Vault cannot be used: {failure}.", hint=hint) from None

    def close(self) -> None:
        self._login.close()
        self._cache.clear()

    def _fetch(self, mount: str, path: str, shown: str, deadline: float) -> tuple[dict[str, Any], float]:
        try:
            token = self._login.token(deadline)
            try:
                return self._login.client(token, deadline).read(mount, path), self._cache_s
            except VaultFailure as failure:
                if failure.status != 403 or not self._login.drop_if_dead(token, deadline):
                    raise
            return self._login.client(self._login.token(deadline), deadline).read(mount, path), self._cache_s
        except VaultFailure as failure:
            kind = SecretMissing if failure.status == 404 else CredentialUnavailable
            raise kind(
                f"The credential {shown} cannot be read from Vault: {failure}.",
                hint=_HINTS.get(failure.status or 0, "Check that Vault is up, and `address` and `ca` under [vault]."),
            ) from None
