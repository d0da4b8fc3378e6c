"""Looks in a draft for the values of the customer whose run it was made from."""

import ast
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from router.agent.figures import values_in
from router.model.personal import TOKEN, words_of

_SHORTEST = 3
"""Shorter text recurs by chance, so it counts only as the whole of a literal."""
_EVERYDAY_NUMBERS = frozenset(map(Decimal, ("0", "1", "2", "100", "0.01")))
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")


def leaves(value: Any) -> Iterator[Any]:
    """Yield the texts and numbers in data. A key counts if it has a digit, since it may then be an id."""
    if isinstance(value, Mapping):
        yield from (key for key in value if re.search(r"\d{3}|\W\d", str(key)))
        value = list(value.values())
    if isinstance(value, list | tuple | set | frozenset):
        for item in value:
            yield from leaves(item)
    elif isinstance(value, str | int | Decimal | float) and not isinstance(value, bool):
        yield value


def numbers_among(values: Iterable[Any]) -> set[Decimal]:
    """Return the values that are numbers, or text that is nothing but one, without their signs."""
    return {abs(Decimal(str(value))) for value in values if _NUMBER.fullmatch(str(value))}


def distinctive(numbers: Iterable[Decimal]) -> set[Decimal]:
    """Leave out the numbers that any code may need."""
    return set(numbers) - _EVERYDAY_NUMBERS


@dataclass(frozen=True)
class CustomerValues:
    texts: frozenset[str]
    """In lower case."""
    personal_words: frozenset[str]
    numbers: frozenset[Decimal]

    @classmethod
    def of(cls, *, data: Any, own: Any, personal: Any, prose: Any, public: Iterable[Any]) -> "CustomerValues":
        """Gather the values of a run.

        `data` is its requests and replies, of which the `public` values, such as a spec's enums, are anyone's.
        `own` values are the customer's in any case. Each word of a `personal` value counts, and each figure of `prose`.
        """
        shared = {str(value).casefold() for value in public}
        values = [*(value for value in leaves(data) if str(value).casefold() not in shared), *leaves([own, personal])]
        words = {word for value in leaves(personal) for word in words_of(str(value)) if len(word) >= _SHORTEST}
        return cls(
            frozenset(
                value.strip().casefold() for value in values if isinstance(value, str) and _is_distinctive(value)
            ),
            frozenset(words - shared),
            frozenset(distinctive(numbers_among(values) | values_in(prose))),
        )

    def with_inputs(self, inputs: Any) -> "CustomerValues":
        """Add the values of a draft's inputs, which the code must take from its parameters."""
        more = self.of(data=(), own=inputs, personal=(), prose=(), public=())
        return CustomerValues(self.texts | more.texts, self.personal_words, self.numbers | more.numbers)

    def line_in(self, code: str, *, besides: Collection[str]) -> int | None:
        """Return the first line of the code that holds one of the values, in a literal or in a name."""
        written = ((line, value) for line, value in _written(ast.parse(code)) if value not in besides)
        return min((line for line, value in written if self.is_in(value)), default=None)

    def is_in(self, written: Any) -> bool:
        if self.numbers & values_in(written):
            return True
        if not isinstance(written, str):
            return False
        text = written.casefold()
        if TOKEN.search(written) or text in self.texts or self.personal_words & words_of(text.replace("_", " ")):
            return True
        found = (value for value in self.texts if len(value) >= _SHORTEST and value in text)
        return any(re.search(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", text) for value in found)


def _is_distinctive(text: str) -> bool:
    return any(map(str.isalnum, text)) and text.strip() not in ("0", "1", "0.00", "0.01")


def _written(node: ast.AST) -> Iterator[tuple[int, Any]]:
    """Yield each literal, and each name that the code binds, with its line. The bounds of a slice are skipped."""
    if isinstance(node, ast.Constant):
        yield node.lineno, node.value.decode(errors="replace") if isinstance(node.value, bytes) else node.value
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.lineno, _distinctive_name(node.id)
    elif isinstance(node, ast.arg):
        yield node.lineno, _distinctive_name(node.arg)
    elif isinstance(node, ast.FunctionDef):
        yield node.lineno, _distinctive_name(node.name)
    elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        with suppress(ValueError):
            yield node.lineno, _joined(node)
    for child in () if isinstance(node, ast.Slice) else ast.iter_child_nodes(node):
        yield from _written(child)


def _distinctive_name(name: str) -> str:
    # A plain word, such as `balance`, is a name for the kind of value even where a reply holds the same word.
    return "" if name.isalpha() else name


def _joined(node: ast.expr) -> str:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        return _joined(node.left) + _joined(node.right)
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    raise ValueError
