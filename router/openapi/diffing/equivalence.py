"""Tells whether two parts of a spec say the same, where no rule says what a difference would mean."""

from decimal import Decimal
from typing import Any

from router.exact import exactjson
from router.openapi.lenient import Node
from router.openapi.refs import NAME_MAPS, Resolver, ref_of

_EXAMPLES = frozenset({"example", "examples", "$comment"})
_LITERALS = frozenset({"default", "const"})
_UNORDERED = frozenset({"required", "enum", "type", "tags"})
_NAME_MAPS = NAME_MAPS | {"dependentRequired", "dependencies", "mapping", "scopes"}


def is_ignored(key: str) -> bool:
    return key in _EXAMPLES or key[:2] in ("x-", "X-")


def literal(value: Any) -> str:
    """Write JSON that is the same however the keys are ordered or a number is spelt."""
    if isinstance(value, Decimal) and value.is_finite() and abs(value.adjusted()) < 100:
        text = f"{value:f}"
        return text.rstrip("0").rstrip(".") if "." in text else text
    return exactjson.dumps(value, sort_keys=True).decode()


class Equivalence:
    """Decides whether two nodes that no rule covers say the same, following their references."""

    def __init__(self, old: Resolver, new: Resolver) -> None:
        self._old, self._new = old, new
        self._proven: set[tuple[int, int, bool]] = set()
        self._kept: list[Any] = []
        """The nodes in `_proven`. They are kept alive so that Python cannot reuse their ids."""

    def holds(self, key: str, old: Any, new: Any) -> bool:
        """Whether two values of one keyword agree, examples and extensions aside."""
        pending = [(key, old, new)]
        assumed: dict[tuple[int, int, bool], Any] = {}
        while pending:
            key, old, new = pending.pop()
            if key not in _LITERALS and (isinstance(old, dict) or isinstance(new, dict)):
                mark = id(old), id(new), key in _NAME_MAPS
                if mark in assumed or mark in self._proven:
                    continue
                assumed[mark] = old, new
            if key not in _LITERALS:
                old, new = _follow(self._old, old), _follow(self._new, new)
            if (parts := _left_to_compare(key, old, new)) is None:
                return False
            pending += parts
        self._proven.update(assumed)
        self._kept += assumed.values()
        return True


def _follow(resolver: Resolver, node: Any) -> Any:
    """Follow a reference. A broken one stands for itself."""
    target = resolver.follow(node) if ref_of(node) else None
    return node if target is None else target


def _left_to_compare(key: str, old: Any, new: Any) -> list[tuple[str, Any, Any]] | None:
    """What is left to compare, or None if the two already differ."""
    if key not in _LITERALS and isinstance(old, dict) and isinstance(new, dict):
        named = key in _NAME_MAPS
        was, now = (old, new) if named else (_meaningful(old), _meaningful(new))
        return [("" if named else name, was[name], now[name]) for name in was] if was.keys() == now.keys() else None
    if key not in _LITERALS and isinstance(old, list) and isinstance(new, list):
        if key in _UNORDERED:
            old, new = (sorted(items, key=_order) for items in (old, new))
        inner = "const" if key == "enum" else ""
        return [(inner, *pair) for pair in zip(old, new, strict=True)] if len(old) == len(new) else None
    return [] if literal(old) == literal(new) else None


def _order(value: Any) -> str:
    return literal(value.get("name", value) if isinstance(value, dict) else value)


def _meaningful(node: Node) -> Node:
    return {key: value for key, value in node.items() if not is_ignored(key)}
