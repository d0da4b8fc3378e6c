"""The router's own token for Vault: getting it, renewing it, and getting another."""

import logging
import math
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from router.credentials.secrets import one_line, read_secret
from router.credentials.vault_client import Client, VaultFailure
from router.model.access import VaultSettings, is_reference
from router.model.clock import Clock
from router.model.errors import CredentialUnavailable
from router.transport import Channel, Tls, Transport

_log = logging.getLogger("router.credentials")


@dataclass(frozen=True)
class _Session:
    token: str = field(repr=False)
    ttl_s: float
    """As first granted; 0 if it never expires."""
    renewable: bool
    due: float
    """When half of what was last granted has passed."""


class Login:
    def __init__(self, settings: VaultSettings, transport: Transport, clock: Clock, home: Path) -> None:
        self._settings, self._transport, self._clock, self._home = settings, transport, clock, home.absolute()
        self._given = settings.login == "token"
        self._session: _Session | None = None
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._keeper: threading.Thread | None = None

    def client(self, token: str, ends: float) -> Client:
        ca = self._settings.ca and self._read(self._settings.ca)
        return Client(self._settings, self._transport, Channel(pool="vault", tls=Tls(ca=ca)), token, ends)

    def token(self, ends: float) -> str:
        """Raises VaultFailure or CredentialUnavailable."""
        if not self._lock.acquire(timeout=max(ends - time.monotonic(), 0)):
            raise VaultFailure("logging in did not end before the deadline")
        try:
            self._session = session = self._with_given_token(ends) if self._given else self._with_login(ends)
            if self._given and session.renewable and self._keeper is None:
                self._keeper = threading.Thread(target=self._keep_alive, name="vault-renewal", daemon=True)
                self._keeper.start()
            return session.token
        finally:
            self._lock.release()

    def drop_if_dead(self, token: str, ends: float) -> bool:
        """Vault answers 403 both to a dead token and to a path outside its policy. Only the first needs a login."""
        if self._given or self._look_up(token, ends) is not None:
            return False
        with self._lock:
            if self._session and self._session.token == token:
                self._session = None
        return True

    def close(self) -> None:
        self._closed.set()
        if self._keeper:
            self._keeper.join(self._settings.timeout_s)

    def _with_given_token(self, ends: float) -> _Session:
        # Read each time: Vault Agent replaces its file.
        token, session = one_line(self._read(self._settings.token), self._settings.token), self._session
        if session is None or session.token != token:
            facts = self._look_up(token, ends) or {}
            session = self._session_of(token, facts.get("ttl"), facts)
        if session.renewable and self._now() >= session.due:
            return self._renewed(session, ends) or replace(session, due=self._now() + session.ttl_s / 8)
        return session

    def _with_login(self, ends: float) -> _Session:
        session, settings = self._session, self._settings
        if session and self._now() < session.due:
            return session
        renewed = self._renewed(session, ends) if session and session.renewable else None
        # A short grant means that the token is near its greatest age, which no renewal passes.
        if renewed and renewed.due - self._now() > renewed.ttl_s / 4:
            return renewed
        role = settings.role or (self._read(settings.role_id) if is_reference(settings.role_id) else settings.role_id)
        proof = settings.jwt if settings.login == "kubernetes" else settings.secret_id
        try:
            grant = self.client("", ends).log_in(role, proof and self._read(proof))
        except VaultFailure as failure:
            if failure.status not in (400, 401, 403, 404, 500):
                raise
            raise CredentialUnavailable(
                f"Vault refused the {settings.login} login: {failure}.",
                hint="Check the role, its secret and `login_mount` under [vault] in router.toml.",
            ) from None
        return self._session_of(str(grant.get("client_token") or ""), grant.get("lease_duration"), grant)

    def _renewed(self, session: _Session, ends: float) -> _Session | None:
        try:
            grant = self.client(session.token, ends).renew()
        except VaultFailure as failure:
            _log.info("The Vault token was not renewed: %s.", failure)
            return None
        return replace(self._session_of(session.token, grant.get("lease_duration"), grant), ttl_s=session.ttl_s)

    def _look_up(self, token: str, ends: float) -> Mapping[str, Any] | None:
        try:
            return self.client(token, ends).look_up()
        except VaultFailure as failure:
            if failure.status != 403:
                raise
            return None

    def _session_of(self, token: str, ttl: Any, facts: Mapping[str, Any]) -> _Session:
        ttl_s = ttl if isinstance(ttl, int) and 0 < ttl < 2**40 else 0
        return _Session(token, ttl_s, bool(ttl_s and facts.get("renewable")), self._now() + (ttl_s / 2 or math.inf))

    def _keep_alive(self) -> None:
        """A given token that lapses over a quiet night cannot be replaced by logging in."""
        while not self._closed.wait(min(self._session.ttl_s / 8 if self._session else 0, 60) or 60):
            try:
                self.token(time.monotonic() + self._settings.timeout_s)
            except (VaultFailure, CredentialUnavailable) as failure:
                _log.warning("The Vault token was not renewed: %s", failure)

    def _read(self, reference: str) -> str:
        store, _, place = reference.partition(":")
        return read_secret(f"file:{self._home / place}" if store == "file" else reference)

    def _now(self) -> float:
        return self._clock.now().timestamp()
