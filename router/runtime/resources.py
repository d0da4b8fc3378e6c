"""Where the shipped ontology, specs and migrations are."""

from pathlib import Path
from typing import Literal

PACKAGE = Path(__file__).resolve().parent.parent


def shipped(folder: Literal["ontology", "specs", "migrations"]) -> Path:
    """Return the path of a shipped folder. A wheel carries it inside the package; a checkout has it beside it."""
    inside = PACKAGE / "_data" / folder
    return inside if inside.is_dir() else PACKAGE.parent / folder
