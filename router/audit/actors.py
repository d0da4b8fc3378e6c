"""Who acts on the log, and why."""

from typing import Any

from router.model.errors import Denied, InvalidArguments
from router.model.notes import one_line
from router.model.settings import DEV

_LONGEST = 1000


def require_actor(environment: str, actor: str | None) -> str | None:
    """Only `dev` lets one be anonymous."""
    if environment == DEV and not actor:
        return None
    if not (actor and is_name(actor)):
        message = f"In {environment}, whoever does this must be named."
        raise Denied(message, hint="Pass actor=, or --actor in the terminal.")
    return actor.strip()


def require_reason(reason: str) -> str:
    if not (isinstance(reason, str) and is_name(text := one_line(reason))):
        hint = "Pass reason=, or --reason in the terminal. It is not encrypted, so leave personal values out."
        raise InvalidArguments(f"This needs a reason, of at most {_LONGEST:,} characters.", hint=hint)
    return text


def is_name(text: Any) -> bool:
    return isinstance(text, str) and bool(text.strip()) and text.isprintable() and len(text) <= _LONGEST
