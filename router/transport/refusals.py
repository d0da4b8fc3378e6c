"""Remembers secrets that a server has refused, since sending one repeatedly would lock the account."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from router.model.clock import Clock


@dataclass(frozen=True)
class RefusedLogin:
    reason: str
    until: float
    """When the pause ends, in seconds since 1970."""

    @property
    def advice(self) -> str:
        moment = datetime.fromtimestamp(self.until, UTC)
        return (
            f"To avoid locking the account, the secret is not sent again until it changes, or until {moment:%H:%M} UTC"
        )


class RefusedLogins:
    """Remembers each refused login for a while. A login is the server, the account and the secret together.

    With a folder, a refusal also holds for the other processes that use the folder, and after a restart.
    """

    def __init__(self, clock: Clock, folder: Path | None = None) -> None:
        self._clock = clock
        self._folder = folder
        self._refusals: dict[str, RefusedLogin] = {}

    def find(self, login: tuple[object, ...]) -> RefusedLogin | None:
        """Return the refusal of this login, unless its pause is over."""
        name, now = _digest(login), self._clock.now().timestamp()
        for refusal in (self._refusals.get(name), self._load(name)):
            if refusal and now < refusal.until:
                return refusal
        return None

    def add(self, login: tuple[object, ...], reason: str, *, pause_s: float) -> RefusedLogin:
        name, now = _digest(login), self._clock.now().timestamp()
        for other, earlier in self._refusals.copy().items():
            if earlier.until <= now:
                self._refusals.pop(other, None)
        refusal = self._refusals[name] = RefusedLogin(reason, now + pause_s)
        if self._folder:
            # In a folder that cannot be written, the refusal still holds for this process.
            with suppress(OSError):
                self._folder.mkdir(parents=True, exist_ok=True)
                (self._folder / name).write_text(json.dumps([refusal.reason, refusal.until]), "utf-8")
        return refusal

    def _load(self, name: str) -> RefusedLogin | None:
        if self._folder is None:
            return None
        try:
            reason, until = json.loads((self._folder / name).read_bytes())
            return RefusedLogin(str(reason), float(until))
        except (OSError, ValueError, TypeError):
            return None


def _digest(login: tuple[object, ...]) -> str:
    return hashlib.sha256(repr(login).encode()).hexdigest()
