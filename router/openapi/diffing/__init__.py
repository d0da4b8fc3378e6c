"""How one spec differs from another, for those who call it."""

from router.model.changes import Change
from router.openapi.spec import Spec


def diff(old: Spec, new: Spec) -> list[Change]:
    """Breaking changes first."""
    return []
