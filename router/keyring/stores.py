"""Where root keys are kept."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from router.model.errors import AuditUnavailable
from router.runtime.disk import sync_folder


class RootStore(Protocol):
    """Keeps secrets by their keys' ids. Reading and saving raise AuditUnavailable."""

    @property
    def is_shared(self) -> bool:
        """Whether every replica is sure to see what one of them saves."""

    def place_of(self, key_id: str) -> str: ...

    def read(self, key_id: str) -> bytes: ...

    def save(self, key_id: str, secret: bytes) -> None: ...


@dataclass(frozen=True)
class FolderStore:
    """A file for each key, which only its owner can read."""

    folder: Path
    is_shared = False

    def place_of(self, key_id: str) -> str:
        return str(self._file(key_id))

    def has(self, key_id: str) -> bool:
        return os.path.exists(self._file(key_id))  # noqa: PTH110

    def read(self, key_id: str) -> bytes:
        file = self._file(key_id)
        try:
            return bytes.fromhex(file.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError):
            hint = f"Restore {file} from its backup, or point `keys_folder` at the folder that has it."
            raise AuditUnavailable(f"The root key {key_id} cannot be read.", hint=hint) from None

    def save(self, key_id: str, secret: bytes) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            with open(os.open(self._file(key_id), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:  # noqa: PTH123
                file.write(secret.hex().encode() + b"\n")
                file.flush()
                os.fsync(file.fileno())
            sync_folder(self.folder)
        except OSError as error:
            hint = "Point `keys_folder` at a folder that the router can write to."
            raise AuditUnavailable(f"The root key cannot be saved: {error.strerror}.", hint=hint) from None

    def _file(self, key_id: str) -> Path:
        return self.folder / f"audit-{key_id}.key"
