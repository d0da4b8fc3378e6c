"""Who acts and why, and telling people apart."""

import unicodedata
from typing import Any

from router.model.errors import Denied, InvalidArguments
from router.model.notes import one_line

_LONGEST = 1000
_LONGEST_ACTOR = 300


def named_actor(actor: str | None) -> str:
    if not (actor and is_name(actor) and len(actor) <= _LONGEST_ACTOR):
        raise Denied("This must name the person who does it.", hint="Pass actor=, or --actor in the terminal.")
    return actor.strip()


def require_reason(reason: str | None) -> str:
    if not (isinstance(reason, str) and is_name(text := one_line(reason))):
        hint = "Pass reason=, or --reason in the terminal. It is not encrypted, so leave personal values out."
        raise InvalidArguments(f"This needs a reason, of at most {_LONGEST:,} characters.", hint=hint)
    return text


def is_name(text: Any) -> bool:
    return isinstance(text, str) and bool(text.strip()) and text.isprintable() and len(text) <= _LONGEST


def folded_name(name: str) -> str:
    """Return the form in which names are compared: case and spacing do not make another person."""
    return one_line(unicodedata.normalize("NFKC", name)).casefold()


def same_person(first: str | None, second: str | None) -> bool:
    return bool(first and second and folded_name(first) == folded_name(second))
