"""The audit's keys. They have ids, and live in files outside the database."""

import hmac
import os
from pathlib import Path
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from sqlalchemy import select, update

from router.exact import exactjson, typed
from router.model.errors import AuditUnavailable
from router.store import tables
from router.store.database import Database

_ID_LENGTH = 16


class AuditKey:
    """One secret, from which a key for each purpose is derived."""

    def __init__(self, secret: bytes) -> None:
        self._deriving = hmac.new(secret, digestmod="sha256")
        self._authenticating = hmac.new(self.derive("mac"), digestmod="sha256")
        self.id = self.derive("id").hex()[:_ID_LENGTH]

    def mac(self, purpose: bytes, message: bytes) -> bytes:
        return _digest(self._authenticating, purpose + b"\0" + message)

    def derive(self, purpose: str) -> bytes:
        return _digest(self._deriving, purpose.encode())

    def encrypt(self, record_id: str, plaintext: bytes) -> bytes:
        nonce = os.urandom(12)
        return nonce + self._cipher(record_id).encrypt(nonce, plaintext, None)

    def decrypt(self, record_id: str, ciphertext: bytes) -> bytes:
        return self._cipher(record_id).decrypt(ciphertext[:12], ciphertext[12:], None)

    def _cipher(self, record_id: str) -> AESGCM:
        # A key for each record: random nonces under one key are safe for only about four billion messages.
        return AESGCM(self.derive(f"values {record_id}"))


def _digest(keyed: hmac.HMAC, message: bytes) -> bytes:
    """Copying a keyed state spares OpenSSL looking up the algorithm and keying it again."""
    state = keyed.copy()
    state.update(message)
    return state.digest()


class AuditKeys:
    """The deployment's audit keys, each read from its file by the id that the database names."""

    def __init__(self, folder: Path, database: Database) -> None:
        self._folder = folder
        self._known: dict[str, AuditKey] = {}
        with database.read() as connection:
            named = connection.scalar(select(tables.deployment.c.key_id))
        self._current_id: str = named or self._make_first(database)

    def current(self) -> AuditKey:
        return self.get(self._current_id)

    def get(self, key_id: str) -> AuditKey:
        if key_id not in self._known:
            file = self._file(key_id)
            hint = f"Restore {file} from its backup, or point `keys_folder` at the folder that has it."
            try:
                key = AuditKey(bytes.fromhex(file.read_text(encoding="ascii")))
            except (OSError, ValueError):
                raise AuditUnavailable(f"The audit key {key_id} cannot be read.", hint=hint) from None
            if key.id != key_id:
                raise AuditUnavailable(f"The file of the audit key {key_id} holds another key.", hint=hint)
            self._known[key_id] = key
        return self._known[key_id]

    def encrypt(self, owner: str, value: Any) -> bytes:
        """Encrypt a value for the row named `owner`. It comes back with its types."""
        key, value = self.current(), typed.normalised(value)
        return key.id.encode() + key.encrypt(owner, exactjson.dumps([value, list(typed.marks(value))]))

    def decrypt(self, owner: str, encrypted: bytes) -> Any:
        try:
            key = self.get(encrypted[:_ID_LENGTH].decode())
            return typed.restored(*exactjson.loads(key.decrypt(owner, encrypted[_ID_LENGTH:])))
        except (InvalidTag, ValueError):
            hint = "It was changed after it was written. Restore the database from a backup."
            raise AuditUnavailable(f"The stored value of {owner} cannot be read.", hint=hint) from None

    def _make_first(self, database: Database) -> str:
        """Only a database that never had a key gets one, so a lost key is noticed and not replaced."""
        with database.write() as connection:
            if named := connection.scalar(select(tables.deployment.c.key_id).with_for_update()):
                return str(named)
            secret = os.urandom(32)
            key_id = AuditKey(secret).id
            self._save(key_id, secret)
            connection.execute(update(tables.deployment).values(key_id=key_id))
        return key_id

    def _save(self, key_id: str, secret: bytes) -> None:
        try:
            self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            with open(os.open(self._file(key_id), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:  # noqa: PTH123
                file.write(secret.hex().encode() + b"\n")
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            hint = "Point `keys_folder` at a folder that the router can write to."
            raise AuditUnavailable(f"The audit key cannot be saved: {error.strerror}.", hint=hint) from None

    def _file(self, key_id: str) -> Path:
        return self._folder / f"audit-{key_id}.key"
