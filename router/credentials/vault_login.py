"""The router's own token for Vault: getting it, renewing it, and getting another."""

import logging
import math
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from router.config.access import VaultSettings, is_reference
from router.credentials.secrets import one_line, read_local
from router.credentials.vault_client import Client, VaultFailure
from router.model.clock import Clock
from router.model.errors import CredentialUnavailable
from router.transport import Channel, Tls, Transport
from router.transport.refusals import Refusal, Refusals

_log = logging.getLogger("router.credentials")
_WRONG_SECRET_PAUSE_S = 3600
"""Vault locks an AppRole after five failed logins, and forgets them only after 15 minutes without another."""
_OTHER_REFUSAL_PAUSE_S = 60
"""Other refusals count towards no lockout, and may be of a good secret: a locked role answers 403 to everyone."""
_REFUSALS_FOLDER = "cache/refused-logins"


@dataclass(frozen=True)
class _Session:
    token: str = field(repr=False)
    ttl_s: float
    """As first granted; 0 if it never expires."""
    renewable: bool
    due: float
    """When half of what was last granted has passed."""
    expires: float


class Login:
    def __init__(self, settings: VaultSettings, transport: Transport, clock: Clock, home: Path) -> None:
        self._settings, self._transport, self._clock, self._home = settings, transport, clock, home.absolute()
        self._given = settings.login == "token"
        self._session: _Session | None = None
        # The doctor may be run where there is no home, and must not make one.
        self._refusals = Refusals(clock, self._home / _REFUSALS_FOLDER if home.is_dir() else None)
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
            if renewed := self._renewed(session, ends):
                return renewed
            pause_s = session.ttl_s / 8 if self._now() < session.expires else _WRONG_SECRET_PAUSE_S
            return replace(session, due=self._now() + pause_s)
        return session

    def _with_login(self, ends: float) -> _Session:
        session = self._session
        if session and self._now() < session.due:
            return session
        renewed = self._renewed(session, ends) if session and session.renewable else None
        # A short grant means that the token is near its greatest age, which no renewal passes.
        if renewed and renewed.due - self._now() > renewed.ttl_s / 4:
            return renewed
        return self._log_in(ends)

    def _log_in(self, ends: float) -> _Session:
        settings = self._settings
        role = settings.role or (self._read(settings.role_id) if is_reference(settings.role_id) else settings.role_id)
        reference = settings.jwt if settings.login == "kubernetes" else settings.secret_id
        proof = reference and self._read(reference)
        login = (settings.address, settings.namespace, settings.login_mount or settings.login, role, proof)
        if refusal := self._refusals.find(login):
            raise self._refused(refusal)
        try:
            grant = self.client("", ends).log_in(role, proof)
        except VaultFailure as failure:
            if failure.status not in (400, 401, 403, 404, 500):
                raise
            wrong_secret = settings.login == "approle" and failure.status in (400, 401)
            pause_s = _WRONG_SECRET_PAUSE_S if wrong_secret else _OTHER_REFUSAL_PAUSE_S
            raise self._refused(self._refusals.add(login, str(failure), pause_s=pause_s)) from None
        return self._session_of(str(grant.get("client_token") or ""), grant.get("lease_duration"), grant)

    def _refused(self, refusal: Refusal) -> CredentialUnavailable:
        return CredentialUnavailable(
            f"Vault refused the {self._settings.login} login: {refusal.reason}. {refusal.advice}.",
            hint="Check the role, its secret and `login_mount` under [vault] in router.toml, and that the role is not "
            f"locked. To try the same secret sooner, delete {_REFUSALS_FOLDER} in the home and restart.",
        )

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
        now, life_s = self._now(), ttl_s or math.inf
        return _Session(token, ttl_s, bool(ttl_s and facts.get("renewable")), now + life_s / 2, now + life_s)

    def _keep_alive(self) -> None:
        """A given token that lapses over a quiet night cannot be replaced by logging in."""
        while not self._closed.wait(min(self._session.ttl_s / 8 if self._session else 0, 60) or 60):
            try:
                self.token(time.monotonic() + self._settings.timeout_s)
            except (VaultFailure, CredentialUnavailable) as failure:
                _log.warning("The Vault token was not renewed: %s", failure)

    def _read(self, reference: str) -> str:
        return read_local(self._home, reference)

    def _now(self) -> float:
        return self._clock.now().timestamp()
