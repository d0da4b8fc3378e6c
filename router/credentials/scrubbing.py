"""Taking secrets out of a reply. Some providers repeat the key that they were sent."""

import html
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote, quote_plus

MASK = "[secret]"
_SHORTEST = 6
"""Masking anything shorter would damage ordinary data."""


class Scrubber:
    """Masks each secret as it is, percent-encoded and HTML-escaped."""

    def __init__(self, secrets: Iterable[str]) -> None:
        forms = {
            form
            for secret in secrets
            if len(secret) >= _SHORTEST
            for form in (
                secret,
                quote(secret, safe=""),
                quote(secret),
                quote_plus(secret),
                html.escape(secret),
            )
        }
        self._forms = sorted(forms, key=len, reverse=True)

    def may_be_in(self, body: bytes) -> bool:
        """False spares a walk through the data. An escape or a wide encoding could hide a secret from this."""
        suspects = (b"\\", b"\x00", *(form.encode() for form in self._forms))
        return bool(self._forms) and (
            any(one in body for one in suspects) or not "".join(self._forms).isascii()
        )

    def scrub(self, value: Any) -> Any:
        if isinstance(value, str):
            for form in self._forms:
                value = value.replace(form, MASK)
        elif isinstance(value, bytes):
            for form in self._forms:
                value = value.replace(form.encode(), MASK.encode())
        elif isinstance(value, dict):
            return {self.scrub(key): self.scrub(item) for key, item in value.items()}
        elif isinstance(value, list):
            return [self.scrub(item) for item in value]
        elif isinstance(value, int) and str(value) in self._forms:
            return MASK
        return value

    def __repr__(self) -> str:
        return "Scrubber(...)"
