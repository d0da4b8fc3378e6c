"""Comparing two specs or versions, and what a difference would break."""

import os

from router.facade.services import Services
from router.model.changes import Diff, Item


def diff(services: Services, old: str | os.PathLike[str], new: str | os.PathLike[str]) -> Diff:
    raise NotImplementedError


def with_impact(services: Services, item: Item, before: int | None, after: int | None) -> Item:
    """`before` and `after` are ids of stored versions."""
    return item
