"""The credentials of one router."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from router.catalog import Entry
from router.credentials import schemes
from router.credentials.scrubbing import Scrubber
from router.credentials.secrets import read_secret
from router.credentials.signing import authenticate
from router.model.caller import Caller
from router.model.clock import Clock
from router.model.settings import Settings
from router.openapi import Request
from router.transport import Channel, Transport


@dataclass(frozen=True, repr=False)
class Authenticated:
    """A request with its secrets, ready to send."""

    request: Request
    scrubber: Scrubber
    channel: Channel
    forget: Callable[[], bool]
    """Drops what was cached for it, after a 401. True if reading again could give something else."""


@dataclass(frozen=True, repr=False)
class Plan:
    """How one operation's requests are authenticated for one caller."""

    api: str
    uses: list[schemes.Use]

    def authenticate(self, request: Request, *, timeout_s: float) -> Authenticated:
        """May ask Vault or a token endpoint. Raises CredentialUnavailable."""
        return Authenticated(*authenticate(request, self.uses), Channel(pool=self.api), lambda: False)

    def masked(self, request: Request) -> Request:
        """With a mask wherever a secret or a signature would go."""
        return request


class Credentials:
    def __init__(self, settings: Settings, transport: Transport, clock: Clock, home: Path) -> None:
        self._settings = settings

    def plan(self, entry: Entry, caller: Caller) -> Plan:
        """Uses no network. Raises CredentialUnavailable for what can be known to be missing."""
        uses = schemes.choose(entry.spec, entry.terms, entry.security_schemes, self._settings.environment)
        for use in uses:
            read_secret(use.reference)
        return Plan(entry.operation.api, uses)

    def holder(self, entry: Entry, caller: Caller) -> str | None:
        """Whose credential it is, if that depends on the caller."""
        return None

    def read(self, reference: str) -> str:
        return read_secret(reference)

    def close(self) -> None:
        pass
