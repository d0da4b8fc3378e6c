"""Telling people apart."""

import unicodedata

from router.model.notes import one_line


def same_person(first: str | None, second: str | None) -> bool:
    """Case and spacing do not make another person."""
    folded = {one_line(unicodedata.normalize("NFKC", one)).casefold() for one in (first, second) if one}
    return bool(first and second) and len(folded) == 1
