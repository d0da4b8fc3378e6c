"""Who may be anonymous."""

from router.model.errors import Denied
from router.model.settings import DEV


def require_actor(environment: str, actor: str | None) -> str | None:
    if environment != DEV and not (actor and actor.strip()):
        message = f"In {environment}, a change must name the person who makes it."
        raise Denied(message, hint="Pass actor=, or --actor in the terminal.")
    return actor
