"""From a reference to the secret that it names."""

import os
from pathlib import Path

from router.model.errors import CredentialUnavailable

_LARGEST_FILE = 65536


def read_secret(reference: str) -> str:
    """Read anew each time, so that a rotated secret is picked up."""
    store, _, place = reference.partition(":")
    if store == "env":
        value, hint = os.environ.get(place, ""), f"Set the environment variable {place}."
    elif store == "file":
        value, hint = _read_file(place), f"Put the secret in {place}."
    else:
        raise CredentialUnavailable("A credential is no reference.", hint="Write `env:NAME` or `file:PATH`.")
    if not value.strip():
        raise CredentialUnavailable(f"The credential {reference} is not set, or is empty.", hint=hint)
    return value.strip()


def _read_file(place: str) -> str:
    try:
        with Path(place).open("rb") as file:
            data = file.read(_LARGEST_FILE)
        return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or "it is not text"
        raise CredentialUnavailable(
            f"The credential file:{place} cannot be read: {cause}.", hint=f"Put the secret in {place}."
        ) from None
