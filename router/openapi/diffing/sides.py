"""The two documents of one diff, and what is remembered while they are compared."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from router.openapi.context import Context
from router.openapi.diffing.findings import Finding, plain
from router.openapi.diffing.listing import Listing
from router.openapi.diffing.pairs import Pairs
from router.openapi.diffing.sameness import Sameness, is_ignored
from router.openapi.diffing.views import Views
from router.openapi.lenient import Node, as_text


class Sides:
    def __init__(self, old: Context, new: Context) -> None:
        self.old, self.new = old, new
        self.old_views, self.new_views = Views(old.resolver), Views(new.resolver)
        self.sameness = Sameness(old.resolver, new.resolver)
        self._pairs = Pairs(self.old_views, self.new_views, self.sameness)
        self._listing = Listing()

    def mappings(self, old: Any, new: Any) -> tuple[Node, Node]:
        """A broken reference stays as written, so that a change to it shows."""
        was, now = self.old.resolver.mapping(old), self.new.resolver.mapping(new)
        return was or (old if _is_broken(self.old, old) else {}), now or (new if _is_broken(self.new, new) else {})

    def schemas(self, old: Any, new: Any, name: str, *, request: bool, suffix: str = "") -> Iterator[Finding]:
        return self._listing.under(self._pairs.of(old, new, request), name, suffix)

    def text_differs(self, old: Any, new: Any) -> bool:
        """Wrapping lines anew is no change."""
        was, now = self.old.resolver.follow(old), self.new.resolver.follow(new)
        if isinstance(was, dict | list) or isinstance(now, dict | list):
            return not self.sameness.holds("", was, now)
        return was != now and as_text(was).split() != as_text(now).split()

    def texts(self, old: Node, new: Node, keys: Iterable[str], owner: str) -> Iterator[Finding]:
        for key in keys:
            if self.text_differs(old.get(key), new.get(key)):
                yield "review", f"The {key} of {owner} changed."

    def others(self, old: Node, new: Node, known: Collection[str], owner: str) -> Iterator[Finding]:
        """The keys that no rule covers. One that is empty or false counts as absent."""
        for key in sorted(old.keys() | new.keys()):
            if key in known or is_ignored(key):
                continue
            if not self.sameness.holds(key, _filled(old.get(key)), _filled(new.get(key))):
                yield "review", f"The {plain(key)!r} of {owner} changed."


def _is_broken(context: Context, node: Any) -> bool:
    return isinstance(node, dict) and context.resolver.follow(node) is None


def _filled(value: Any) -> Any:
    return None if value is False or value in ("", [], {}) else value
