"""Removes secrets from replies, since some providers repeat the key that they were sent."""

import re
from collections.abc import Iterable
from functools import lru_cache
from html.entities import codepoint2name
from typing import Any

MASK = "[secret]"
SHORTEST = 6
"""Masking anything shorter would damage ordinary data."""


class Scrubber:
    """Masks each secret, also where its punctuation is escaped for a URL, JSON or HTML."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._secrets = tuple(
            sorted({secret for secret in secrets if len(secret) >= SHORTEST}, key=lambda secret: -len(secret))
        )

    def may_be_in(self, body: bytes) -> bool:
        """Tell quickly whether a body could hold a secret, even an escaped one. If not, scrubbing can be skipped."""
        return bool(self._secrets) and any(marker in body for marker in _byte_markers(self._secrets))

    def scrub(self, value: Any) -> Any:
        """Return a copy of the data with every secret masked."""
        if not self._secrets:
            return value
        if isinstance(value, str):
            return self._shallow(value)
        # Not recursive: the JSON parser takes deeper data than Python's stack does.
        top = [value]
        pending: list[Any] = [top]
        while pending:
            holder = pending.pop()
            for place, item in holder.items() if isinstance(holder, dict) else enumerate(holder):
                holder[place] = copy = self._shallow(item)
                if isinstance(copy, dict | list):
                    pending.append(copy)
        return top[0]

    def _shallow(self, value: Any) -> Any:
        """Mask a single value, or copy a container whose items are still to be scrubbed."""
        if isinstance(value, str):
            return _pattern(self._secrets).sub(MASK, value)
        if isinstance(value, bytes):
            return self._shallow(value.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        if isinstance(value, dict):
            return {self._shallow(key): item for key, item in value.items()}
        if isinstance(value, list):
            return list(value)
        if isinstance(value, int) and str(value) in self._secrets:
            return MASK
        return value

    def __repr__(self) -> str:
        return "Scrubber(...)"


@lru_cache(maxsize=256)
def _byte_markers(secrets: tuple[str, ...]) -> tuple[bytes, ...]:
    return b"\\u00", b"\x00", *(max(re.findall("[A-Za-z0-9]*", secret), key=len).encode() for secret in secrets)


@lru_cache(maxsize=256)
def _pattern(secrets: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join("".join(map(_spellings, secret)) for secret in secrets))


def _spellings(char: str) -> str:
    if char.isascii() and char.isalnum():
        return char
    code, percent = ord(char), "".join(f"%(?:25)?{byte:02x}" for byte in char.encode())
    forms = [rf"\\?{re.escape(char)}", percent, rf"\\u{code:04x}", f"&#0*{code};", f"&#x0*{code:x};"]
    forms += [f"&{codepoint2name[code]};"] if code in codepoint2name else []
    forms += [{" ": r"\+", "+": " "}[char]] if char in " +" else []
    return f"(?i:{'|'.join(forms)})"
