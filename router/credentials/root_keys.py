"""Choosing where root keys are kept, and keeping them in Vault."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from router.config.settings import Settings
from router.credentials.stores import SecretStores
from router.keyring import FolderStore, RootStore
from router.model.errors import AuditUnavailable, CredentialUnavailable


def root_store(settings: Settings, home: Path, stores: Callable[[], SecretStores]) -> RootStore:
    """Return the store that the settings name. `stores` is asked at each use, since a forked child has its own."""
    folder = FolderStore(home / settings.keys_folder)
    return VaultStore(settings.keys_vault, stores, folder, settings.vault.timeout_s) if settings.keys_vault else folder


@dataclass(frozen=True)
class VaultStore:
    """A KV secret for each key. A key that is still in the folder is read there, so a deployment can move over."""

    path: str
    stores: Callable[[], SecretStores]
    folder: FolderStore
    timeout_s: float
    is_shared = True

    def place_of(self, key_id: str) -> str:
        return self.folder.place_of(key_id) if self.folder.has(key_id) else self._reference(key_id)

    def read(self, key_id: str) -> bytes:
        if self.folder.has(key_id):
            return self.folder.read(key_id)
        reference = self._reference(key_id)
        try:
            text, drop = self.stores().read(reference, reference, self._deadline())
            if drop:
                drop()
            return bytes.fromhex(text)
        except CredentialUnavailable as error:
            raise AuditUnavailable(f"The root key {key_id} cannot be read. {error.message}", hint=error.hint) from None
        except ValueError:
            hint = f"Restore the first version of {reference}."
            raise AuditUnavailable(f"What Vault holds as the root key {key_id} is not a key.", hint=hint) from None

    def save(self, key_id: str, secret: bytes) -> None:
        try:
            self.stores().create_in_vault(self._reference(key_id), secret.hex(), self._deadline())
        except CredentialUnavailable as error:
            raise AuditUnavailable(f"The root key cannot be saved. {error.message}", hint=error.hint) from None

    def _reference(self, key_id: str) -> str:
        return f"vault:{self.path}/audit-{key_id}#key"

    def _deadline(self) -> float:
        """There is time to log in, and then to ask."""
        return time.monotonic() + 3 * self.timeout_s
