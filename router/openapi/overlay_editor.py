"""Edits a copy of a document by JSONPath, within limits on work and growth."""

from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from typing import Any, Self

import jsonschema_rs
from jsonpath_rfc9535 import JSONPathEnvironment, JSONPathError, JSONPathNode
from jsonpath_rfc9535.function_extensions import ExpressionType, FilterFunction

from router.exact import exactjson
from router.openapi import limits
from router.openapi.json_schema import compile_schema

_NARROW = "Name the place more exactly, with fewer `..` and `*`."


class EditFailed(Exception):
    """An overlay's action cannot be applied."""

    def __init__(self, cause: str, hint: str) -> None:
        super().__init__(cause)
        self.cause = cause
        self.hint = hint


class DocumentEditor:
    """Edits a deep copy, so a node that YAML aliases repeat is changed once in each place that is selected."""

    def __init__(self, document: Any) -> None:
        self._meter = _Meter()
        self._values = 0
        self._added_bytes = 0
        self._root = self._own(document, 0)
        self._paths = JSONPathEnvironment()
        self._paths.max_recursion_depth = limits.MAX_NESTING + 1
        self._paths.function_extensions["match"] = _Pattern("^(?:{})$", self._meter)
        self._paths.function_extensions["search"] = _Pattern("{}", self._meter)

    def result(self) -> Any:
        return _plain(self._root)

    def value_at(self, path: str) -> Any:
        if len(nodes := self._select(path)) > 1:
            raise EditFailed(f"`{path}` matches {len(nodes)} places, and a copy takes one", _NARROW)
        return _plain(nodes[0].value)

    def remove(self, path: str) -> None:
        # From the end of each list, so that the other positions hold.
        for node in sorted(self._select(path), key=lambda node: node.location, reverse=True):
            if node.parent is None:
                raise EditFailed("the whole document cannot be removed", "Target a part of the document.")
            holder: Any = node.parent.value
            del holder[node.location[-1]]

    def update(self, path: str, value: Any) -> None:
        nodes = self._select(path)
        if len(kinds := {_kind(node.value) for node in nodes}) > 1:
            raise EditFailed(f"it matches {' and '.join(sorted(kinds))}, and an action takes one kind", _NARROW)
        self._added_bytes += len(nodes) * len(exactjson.dumps(value))
        if self._added_bytes > limits.MAX_OVERLAY_BYTES:
            raise EditFailed(
                f"the overlay adds more than the limit of {limits.MAX_OVERLAY_BYTES // 1_000_000} MB", _NARROW
            )
        for node in nodes:
            appended = isinstance(node.value, list) and not isinstance(value, list)
            node.value = self._merged(node.value, [value] if appended else value, node.location)

    def _merged(self, old: Any, new: Any, place: tuple[int | str, ...]) -> Any:
        if _kind(old) != _kind(new):
            cause = f"`{'.'.join(map(str, ('$', *place)))}` is {_kind(old)}, and cannot take {_kind(new)}"
            raise EditFailed(cause, "To replace it, remove it in an earlier action.")
        if isinstance(old, list):
            old.extend([self._own(item, len(place) + 1) for item in new])
        elif isinstance(old, dict):
            for key, item in new.items():
                inner = (*place, key)
                old[key] = self._merged(old.get(key), item, inner) if key in old else self._own(item, len(inner))
        else:
            return self._own(new, len(place))
        return old

    def _select(self, path: str) -> list[JSONPathNode]:
        """Return the nodes that a path matches, each once however often the path reaches it."""
        self._meter.allow(limits.TARGET_STEPS + limits.TARGET_STEPS_PER_VALUE * self._values)
        try:
            nodes = {node.location: node for node in self._paths.finditer(path.strip(), self._root)}
        except (JSONPathError, RecursionError, ArithmeticError, ValueError) as error:
            hint = "Write it as RFC 9535 does, with names that hold punctuation in brackets: $.paths['/quote'].get"
            raise EditFailed(f"`{path}` is not valid JSONPath: {error}", hint) from None
        if not nodes:
            hint = "The spec may have changed. Correct the action, or delete it if it is no longer needed."
            raise EditFailed(f"`{path}` matches nothing", hint)
        return list(nodes.values())

    def _own(self, value: Any, depth: int) -> Any:
        self._values += 1
        if not isinstance(value, dict | list):
            return _Number(value) if isinstance(value, Decimal) else value
        if depth >= limits.MAX_NESTING:
            raise EditFailed(
                f"the spec would be nested more than {limits.MAX_NESTING} levels deep",
                "Make the update less deeply nested.",
            )
        owned: _Mapping | _List
        if isinstance(value, dict):
            owned = _Mapping({key: self._own(item, depth + 1) for key, item in value.items()})
        else:
            owned = _List([self._own(item, depth + 1) for item in value])
        owned.meter = self._meter
        return owned


class _Meter:
    """Limits the JSONPath library's work. It cannot be interrupted, so the containers it reads count its steps."""

    def __init__(self) -> None:
        self._spent = 0
        self._most = 0

    def allow(self, steps: int) -> None:
        self._most = min(self._spent + steps, limits.MAX_OVERLAY_STEPS)

    def spend(self, steps: int) -> None:
        self._spent += steps
        if self._spent > self._most:
            raise EditFailed("finding its matches takes more steps than the limit", _NARROW)


class _Mapping(dict[str, Any]):
    __slots__ = ("meter",)
    meter: _Meter

    def __getitem__(self, key: str) -> Any:
        self.meter.spend(1)
        return super().__getitem__(key)

    def items(self) -> Any:
        self.meter.spend(1 + len(self))
        return super().items()


class _List(list[Any]):
    __slots__ = ("meter",)
    meter: _Meter

    def __getitem__(self, index: Any) -> Any:
        self.meter.spend(1 + len(self) if isinstance(index, slice) else 1)
        return super().__getitem__(index)

    def __iter__(self) -> Iterator[Any]:
        self.meter.spend(1 + len(self))
        return super().__iter__()


class _Number(float):
    """A float to the library's filters, which cannot compare a Decimal."""

    exact: Decimal

    def __new__(cls, exact: Decimal) -> Self:
        number = super().__new__(cls, exact)
        number.exact = exact
        return number


class _Pattern(FilterFunction):
    """`match` or `search` in linear time. The library's own can backtrack without end."""

    arg_types = [ExpressionType.VALUE, ExpressionType.VALUE]  # noqa: RUF012
    return_type = ExpressionType.LOGICAL

    def __init__(self, form: str, meter: _Meter) -> None:
        self._form = form
        self._meter = meter

    def __call__(self, text: object, pattern: object) -> bool:
        if not isinstance(text, str) or not isinstance(pattern, str):
            return False
        self._meter.spend(1 + len(text) // 100)
        return bool(_compiled(self._form.format(pattern)).is_valid(text))


@lru_cache(maxsize=64)
def _compiled(pattern: str) -> Any:
    try:
        return compile_schema({"pattern": pattern}, pattern_options=jsonschema_rs.RegexOptions())
    except ValueError:
        raise EditFailed(
            "its regular expression is not valid", "Write it without lookaround or backreferences."
        ) from None


def _kind(value: Any) -> str:
    return "a mapping" if isinstance(value, dict) else "a list" if isinstance(value, list) else "a single value"


def _plain(value: Any) -> Any:
    """Copy a value to ordinary containers, without charging the meter."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in dict.items(value)}
    if isinstance(value, list):
        return [_plain(item) for item in list.__iter__(value)]
    return value.exact if isinstance(value, _Number) else value
