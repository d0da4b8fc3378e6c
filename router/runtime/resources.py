"""Where the shipped ontology, specs and migrations are."""

from pathlib import Path
from typing import Literal

_PACKAGE = Path(__file__).resolve().parent.parent


def shipped(folder: Literal["ontology", "specs", "migrations"]) -> Path:
    """A wheel carries these folders inside the package; a checkout has them beside it."""
    inside = _PACKAGE / "_data" / folder
    return inside if inside.is_dir() else _PACKAGE.parent / folder
