"""`limits.toml`: the limits that are kept in the reviewed catalog, written as in `router.toml`."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path

from pydantic import ValidationError

from router.config.settings import CallerLimit
from router.exact.text import decode_text
from router.model.errors import InvalidSettings
from router.model.strict import StrictModel, explain_errors

NAME = "limits.toml"
_HINT = "The file holds only [[limits]] tables, as docs/concepts/totals.md shows."


class _LimitFile(StrictModel):
    limits: tuple[CallerLimit, ...] = ()


def read(file: str | os.PathLike[str]) -> dict[str, str]:
    """Return a file as the catalog stores it, which is nothing if it has no limit. Raises InvalidSettings."""
    try:
        files = {NAME: decode_text(Path(file).read_bytes())}
        return files if parse(files) else {}
    except ValidationError as error:
        raise InvalidSettings(f"{file}: {explain_errors(error, _LimitFile)}", hint=_HINT) from None
    except (OSError, ValueError) as error:
        raise InvalidSettings(f"{file} cannot be read: {error}", hint=_HINT) from None


def read_in(folder: Path) -> dict[str, str]:
    """Return the `limits.toml` at the top of a folder, if there is one."""
    return read(folder / NAME) if os.path.lexists(folder / NAME) else {}


def parse(files: Mapping[str, str]) -> tuple[CallerLimit, ...]:
    return tuple(rule for text in files.values() for rule in _LimitFile.model_validate(tomllib.loads(text)).limits)
