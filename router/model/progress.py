"""The callback by which slow work reports how far it has come."""

from collections.abc import Callable

Progress = Callable[[int, int], None]
"""Told how many things are done, and of how many."""
