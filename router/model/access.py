"""The manifest's keys that say how the router proves itself to a provider."""

import re
from collections.abc import Mapping
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator

from router.model.strict import Strict


def _reference(text: str) -> str:
    if not re.fullmatch(r"none|env:[A-Za-z_]\w*|file:.+", text):
        raise ValueError("write a reference, `env:NAME` or `file:PATH`, never the secret itself")
    return text


def _placement(text: str) -> str:
    if not re.fullmatch(r"bearer|basic|(header|query|cookie):[\w.-]+", text, re.ASCII):
        raise ValueError("write `bearer`, `basic`, `header:NAME`, `query:NAME` or `cookie:NAME`")
    return text


def check_url(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or re.search(r"[\s{}]", text):
        raise ValueError("write an absolute http or https URL")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError("a server's URL has no user, password, query or fragment")
    return text.rstrip("/")


def each(check: Any) -> Any:
    """Check a value, or every value of a map of them. A union would report each mistake twice."""

    def validate(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: validate(item) for key, item in value.items() if item is not None}
        return value if value is None else check(str(value).strip())

    return BeforeValidator(validate)


class Access(Strict):
    credential: Annotated[str | dict[str, str | dict[str, str]] | None, each(_reference)] = None
    auth: Annotated[str, AfterValidator(_placement)] | None = None


class VaultSettings(Strict):
    """Where `vault:` references are read."""
