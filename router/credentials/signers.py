"""Signers of a deployment's own. They are found by entry point, so a manifest can name only what is installed."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, Any

from router.config.access import Signature
from router.model.errors import CredentialUnavailable

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

GROUP = "router.signers"


@dataclass(frozen=True, kw_only=True, repr=False)
class Signing:
    """What a signer is given: the request as it will be sent, credentials included. It returns headers by name."""

    method: str
    url: str
    headers: tuple[tuple[str, str], ...]
    body: bytes
    key: str | None
    """The secret that `signature.key` names."""
    kid: str | None
    options: Mapping[str, Any]
    now: datetime
    timeout_s: float


def check_installed(name: str) -> None:
    if name != "jws":
        _find(name)


def sign(signature: Signature, signing: Signing) -> Mapping[str, str]:
    name, entry_point = signature.signer, _find(signature.signer)
    try:
        headers = dict(entry_point.load()(signing))
    except Exception as error:
        # Its message could hold the key.
        raise CredentialUnavailable(
            f"The signer {name} failed with {type(error).__name__}.", hint="Check its `key` and `options`."
        ) from None
    returned, declared = {str(one).lower() for one in headers}, {one.lower() for one in signature.headers}
    printable = all(isinstance(value, str) and value.isascii() and value.isprintable() for value in headers.values())
    if signature.header.lower() not in returned or returned - declared or not printable:
        raise CredentialUnavailable(
            f"The signer {name} must return {signature.header} as printable ASCII, and no undeclared header.",
            hint="Name what it returns in `signature.header` and `signature.other_headers`.",
        )
    return headers


@cache
def _find(name: str) -> "EntryPoint":
    from importlib.metadata import entry_points

    for found in entry_points(group=GROUP, name=name):
        return found
    raise CredentialUnavailable(
        f"No signer named {name} is installed.",
        hint=f"Install a package that has it in the entry-point group `{GROUP}`, or use `jws`.",
    )
