"""OpenAPI Overlay documents."""

from typing import Any


def apply_overlay(document: Any, overlay: Any, name: str) -> Any:
    """The document with the overlay's actions applied. Raises InvalidSpec, naming `name`."""
    raise NotImplementedError
