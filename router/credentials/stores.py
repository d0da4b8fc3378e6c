"""Reads a secret reference from whichever store it names."""

import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from router.config.access import is_reference
from router.config.settings import DEV, Settings
from router.credentials.secrets import fill_reference, one_line, read_secret
from router.model.caller import Caller
from router.model.clock import Clock
from router.model.errors import CredentialUnavailable
from router.transport import Transport

if TYPE_CHECKING:
    from router.credentials.vault import Vault


class SecretStores:
    """The environment, files and Vault. hvac is loaded at the first `vault:` reference."""

    def __init__(self, settings: Settings, transport: Transport, clock: Clock, home: Path) -> None:
        self._settings, self._transport, self._clock, self._home = settings, transport, clock, home
        self._vault: Vault | None = None
        self._lock = threading.Lock()

    def check(self, reference: str, shown: str) -> None:
        """Raise CredentialUnavailable if a secret is known to be missing without using the network."""
        vault, environment = self._settings.vault, self._settings.environment
        if not reference.startswith("vault:"):
            read_secret(reference, shown)
        elif not vault.address:
            raise CredentialUnavailable(
                f"The credential {shown} is in Vault, but no Vault is set up.",
                hint="Give `address` under [vault] in router.toml.",
            )
        elif environment != DEV and not vault.address.lower().startswith("https:") and not vault.allow_http:
            raise CredentialUnavailable(
                f"Vault's address uses plain HTTP, which is not allowed in {environment}.",
                hint="Give an https `address` under [vault], or set `allow_http = true`.",
            )

    def read(self, reference: str, shown: str, deadline: float) -> tuple[str, Callable[[], None] | None]:
        """Return the secret and, if it is cached, a function that drops it from the cache."""
        if not reference.startswith("vault:"):
            return read_secret(reference, shown), None
        self.check(reference, shown)
        return self._open_vault().read(reference, shown, deadline)

    def create_in_vault(self, reference: str, value: str, deadline: float) -> None:
        self.check(reference, reference)
        self._open_vault().create(reference, value, deadline)

    def check_vault(self, deadline: float) -> None:
        # Before a token is sent: plain HTTP may be forbidden.
        self.check("vault:", "vault:")
        self._open_vault().check_login(deadline)

    def _open_vault(self) -> "Vault":
        with self._lock:
            if self._vault is None:
                from router.credentials.vault import Vault

                self._vault = Vault(self._settings.vault, self._transport, self._clock, self._home)
            return self._vault

    def close(self) -> None:
        if self._vault:
            self._vault.close()


class RequestSecrets:
    """The secrets of one request: read for its caller, inside its deadline, and remembered for scrubbing."""

    def __init__(self, stores: SecretStores, caller: Caller, deadline: float) -> None:
        self.caller = caller
        self.deadline = deadline
        self.to_scrub: list[str] = []
        self.drops: list[Callable[[], None]] = []
        self._stores = stores
        self._values: dict[str, str] = {}

    @property
    def remaining_s(self) -> float:
        return self.deadline - time.monotonic()

    def text(self, written: str) -> str:
        """Return what a reference names, or else the text itself. The result is not scrubbed from replies."""
        if not is_reference(written):
            return written
        if written not in self._values:
            self._values[written], drop = self._stores.read(
                fill_reference(written, self.caller), written, self.deadline
            )
            if drop:
                self.drops.append(drop)
        return self._values[written]

    def optional(self, written: str | None) -> str | None:
        return written and self.text(written)

    def secret(self, reference: str) -> str:
        """Read a secret that will be sent, and remember it for scrubbing."""
        self.to_scrub.append(one_line(self.text(reference), reference))
        return self.to_scrub[-1]

    def forget(self) -> bool:
        """Drop this request's secrets and tokens from their caches, and tell whether there were any."""
        for drop in self.drops:
            drop()
        return bool(self.drops)

    def is_outdated(self) -> bool:
        """Read the secrets again past the cache, and tell whether any has changed."""
        again = RequestSecrets(self._stores, self.caller, self.deadline)
        return self.forget() and any(again.text(written) != value for written, value in self._values.items())
