"""Secrets in Vault's KV version 2, kept for a short while."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from router.config.access import VaultSettings, vault_parts
from router.credentials.cache import Cache
from router.credentials.vault_client import VaultFailure
from router.credentials.vault_login import Login
from router.model.clock import Clock
from router.model.errors import CredentialUnavailable
from router.transport import Transport

_HINTS = {
    200: "Check that `vault.address` is a Vault, and that the mount is KV version 2.",
    307: "Redirects are not followed. Give the active node, or its load balancer, as `vault.address`.",
    403: "Check that the router's Vault token is alive, and that its policy may read MOUNT/data/PATH.",
    404: "Put the secret there. The mount must be KV version 2, and the path is written without `data/`.",
    503: "Vault is sealed or has no active node. Try again when it is back.",
}


class Vault:
    def __init__(self, settings: VaultSettings, transport: Transport, clock: Clock, home: Path) -> None:
        self._cache_s = settings.cache_s
        self._login = Login(settings, transport, clock, home)
        self._cache: Cache[dict[str, Any]] = Cache(clock, "Vault")

    def read(self, reference: str, shown: str, ends: float) -> tuple[str, Callable[[], None]]:
        """The value, and a way to drop it from the cache."""
        try:
            mount, path, key = vault_parts(reference)
        except ValueError as error:
            raise CredentialUnavailable(f"A Vault reference is malformed: {error}.") from None
        # Kept whole, so that a certificate and its key are always of the same version.
        secret = self._cache.get((mount, path), partial(self._fetch, mount, path, shown, ends), ends)
        drop, value = partial(self._cache.drop, (mount, path), secret), secret.get(key)
        if isinstance(value, bool) or not isinstance(value, str | int) or not str(value).strip():
            drop()
            raise CredentialUnavailable(
                f"The credential {shown} is not set: the secret has no text under that key.",
                hint="Add the key to the secret, or correct what follows `#`.",
            )
        return str(value).strip(), drop

    def check_login(self, ends: float) -> None:
        """Raises CredentialUnavailable unless Vault accepts the router's token."""
        try:
            self._login.client(self._login.token(ends), ends).look_up()
        except VaultFailure as failure:
            hint = "Check that Vault is up and unsealed, and `address` and `ca` under [vault] in router.toml."
            if failure.status == 403:
                hint = "Give the router a live token, whose policy may read auth/token/lookup-self."
            raise CredentialUnavailable(f"Vault cannot be used: {failure}.", hint=hint) from None

    def close(self) -> None:
        self._login.close()
        self._cache.clear()

    def _fetch(self, mount: str, path: str, shown: str, ends: float) -> tuple[dict[str, Any], float]:
        try:
            token = self._login.token(ends)
            try:
                return self._login.client(token, ends).read(mount, path), self._cache_s
            except VaultFailure as failure:
                if failure.status != 403 or not self._login.drop_if_dead(token, ends):
                    raise
            return self._login.client(self._login.token(ends), ends).read(mount, path), self._cache_s
        except VaultFailure as failure:
            raise CredentialUnavailable(
                f"The credential {shown} cannot be read from Vault: {failure}.",
                hint=_HINTS.get(failure.status or 0, "Check that Vault is up, and `address` and `ca` under [vault]."),
            ) from None
