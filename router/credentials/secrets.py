"""Fills the caller's values into secret references, and reads `env:` and `file:` references."""

import os
import re
from pathlib import Path
from uuid import UUID

from router.config.access import CALLER_VALUE
from router.config.templates import caller_values
from router.exact.text import marked_encoding
from router.model.caller import Caller
from router.model.errors import CredentialUnavailable

_LARGEST_FILE = 1_000_000
"""A bundle of authorities can be several hundred kilobytes."""
_SEGMENT = re.compile(r"[\w@+=|~-][\w@+=|~:.-]{0,199}")
_IN_VARIABLE = re.compile(r"\w{1,200}", re.ASCII)


class SecretRejected(CredentialUnavailable):
    """A secret was read and found wrong. It may have been rotated since it was cached."""


class SecretMissing(CredentialUnavailable):
    """There is no such secret, as opposed to one that cannot be read just now."""


class CallerValueMissing(SecretMissing):
    """The credential depends on a value that the host has not given this caller."""


def fill_reference(reference: str, caller: Caller) -> str:
    """Replace each `{caller.NAME}` in a reference. A value that could leave its path segment is refused."""
    allowed = _IN_VARIABLE if reference.startswith("env:") else _SEGMENT

    def value_of(found: re.Match[str]) -> str:
        value = caller_values(caller).get(f"caller.{found[1]}")
        if value is None:
            raise CallerValueMissing(
                f"The credential {reference} depends on caller.{found[1]}, and this caller has no such value.",
                hint=f"The host must give the caller `{found[1]}`.",
            )
        if isinstance(value, bool) or not isinstance(value, str | int | UUID) or not allowed.fullmatch(str(value)):
            raise CredentialUnavailable(
                f"This caller's `{found[1]}` has a value that is not allowed in the credential {reference}.",
                hint="Use letters, digits and `_`; in a path also `@+=|~-`, and `.` or `:` after the first character.",
            )
        return str(value)

    return CALLER_VALUE.sub(value_of, reference)


def read_secret(reference: str, shown: str | None = None) -> str:
    """Read an `env:` or `file:` reference. Nothing is cached, so a rotated secret is picked up.

    Errors name it as `shown`, the unfilled reference: they are recorded, and a caller's values are personal.
    """
    store, _, place = reference.partition(":")
    shown = shown or reference
    named = shown.partition(":")[2]
    if store == "env":
        value, hint = os.environ.get(place, ""), f"Set the environment variable {named}."
    elif store == "file":
        value, hint = _read_file(place, named), f"Put the secret in {named}."
    else:
        raise CredentialUnavailable(
            "A credential must be a reference such as `env:NAME`, not the secret itself.",
            hint="Write `env:NAME`, `file:PATH` or `vault:MOUNT/PATH#KEY`.",
        )
    if not value.strip():
        raise SecretMissing(f"The credential {shown} is not set, or is empty.", hint=hint)
    return value.strip()


def read_local(home: Path, reference: str) -> str:
    """Read an `env:` reference, or a `file:` reference whose path is relative to the home."""
    store, _, place = reference.partition(":")
    return read_secret(f"file:{home / place}" if store == "file" else reference)


def one_line(secret: str, shown: str) -> str:
    if not secret.isprintable():
        raise CredentialUnavailable(
            f"The credential {shown} holds a line break or a control character.",
            hint="Store the secret alone, on one line.",
        )
    return secret


def _read_file(place: str, named: str) -> str:
    kind = CredentialUnavailable
    try:
        with Path(place).open("rb") as file:
            data = file.read(_LARGEST_FILE + 1)
        if len(data) <= _LARGEST_FILE:
            # Not `decode_text`, which rewrites line endings: a secret is used as it was stored.
            return data.decode(marked_encoding(data) or "utf-8")
        cause = f"it is larger than the limit of {_LARGEST_FILE:,} bytes"
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or "it is not text"
        if isinstance(error, FileNotFoundError):
            kind = SecretMissing
    # Raised out here, since a decoding error holds the file's content.
    raise kind(f"The credential file:{named} cannot be read: {cause}.", hint=f"Put the secret in {named}.")
