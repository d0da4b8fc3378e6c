"""Who makes a change, and why."""

from router.model.errors import Denied, InvalidArguments
from router.model.notes import one_line
from router.model.settings import DEV

_LONGEST_REASON = 1000


def require_actor(environment: str, actor: str | None) -> str | None:
    """Only `dev` lets one be anonymous."""
    return None if environment == DEV and not actor else named_actor(actor)


def named_actor(actor: str | None) -> str:
    if not (isinstance(actor, str) and actor.strip() and actor.isprintable() and len(actor) <= 300):
        raise Denied("This must name the person who does it.", hint="Pass actor=, or --actor in the terminal.")
    return actor.strip()


def require_reason(reason: str | None) -> str:
    if not (isinstance(reason, str) and 0 < len(text := one_line(reason)) <= _LONGEST_REASON):
        hint = "Pass reason=, or --reason in the terminal. It is not encrypted, so leave personal values out."
        raise InvalidArguments(f"This needs a reason, of at most {_LONGEST_REASON:,} characters.", hint=hint)
    return text
