"""Parses and decides criteria: simple conditions, regular expressions and JSONPath queries."""

import operator
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any

from router.arazzo import jsonpath
from router.arazzo.definition import Context, Criterion
from router.arazzo.expressions import EMBEDDED, Expression, interpolated, parse, query_of, value_of
from router.openapi.json_schema import compile_schema
from router.openapi.refs import MISSING
from router.openapi.serialize import to_text

_Reader = Callable[[Context], Any]
_NUMBER = r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,4})?"
_TOKEN = re.compile(r"""'(?:[^']|'')*'|"[^"]*"|\{\$[^{}]*\}|[=!]==?|[<>]=?|&&|\|\||[^\s=!<>&|()]+|\S""")
_WORDS = {"true": True, "false": False, "null": None}
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_COMPARISONS = ("==", "===", "!=", "!==", *_ORDERS)
_MOST_TOKENS = 200


def is_met(criterion: Criterion, context: Context) -> bool:
    """Decide a criterion. One that cannot be evaluated is not met."""
    if criterion.type == "simple":
        return _is_true(_condition(criterion.condition).read(context))
    subject = value_of(parse(criterion.context or ""), context)
    if subject is MISSING or subject is None:
        return False
    with suppress(ValueError):
        if criterion.type == "jsonpath":
            query = query_of(criterion.condition, context)
            return query is not MISSING and bool(jsonpath.locations(query, subject))
        pattern = interpolated(criterion.condition, context, _as_pattern)
        return pattern is not MISSING and bool(_matcher(pattern).is_valid(to_text(subject)))
    return False


def expressions_of(criterion: Criterion) -> Iterator[Expression]:
    """Yield the expressions that a criterion reads. Raises ValueError if it is malformed."""
    if criterion.type == "simple":
        yield from _condition(criterion.condition).expressions
        return
    yield parse(criterion.context or "")
    yield from map(parse, EMBEDDED.findall(criterion.condition))
    check = jsonpath.compiled if criterion.type == "jsonpath" else _matcher
    check(EMBEDDED.sub("1", criterion.condition))


def _as_pattern(value: Any, _: str) -> str:
    return re.sub(r"[\\^$.*+?()\[\]{}|]", r"\\\g<0>", to_text(value))


@lru_cache(maxsize=512)
def _matcher(pattern: str) -> Any:
    """Compile a pattern with the engine that checks schemas, which bounds its backtracking."""
    try:
        return compile_schema({"pattern": pattern})
    except ValueError:
        raise ValueError("it is not a regular expression") from None


class _Condition:
    """A simple condition, parsed by recursive descent into a function of the context."""

    def __init__(self, text: str) -> None:
        self.expressions: list[Expression] = []
        self._tokens: list[str] = _TOKEN.findall(text)[::-1]
        if len(self._tokens) > _MOST_TOKENS:
            raise ValueError(f"it has more than {_MOST_TOKENS} parts")
        self.read = self._either()
        if self._tokens:
            raise ValueError(f"`{self._tokens[-1]}` is not expected there; the operators are == != < <= > >= ! && ||")

    def _take(self, *wanted: str) -> str | None:
        return self._tokens.pop() if self._tokens and self._tokens[-1] in wanted else None

    def _either(self) -> _Reader:
        parts = [self._both()]
        while self._take("||"):
            parts.append(self._both())
        return parts[0] if len(parts) == 1 else lambda context: any(_is_true(part(context)) for part in parts)

    def _both(self) -> _Reader:
        parts = [self._comparison()]
        while self._take("&&"):
            parts.append(self._comparison())
        return parts[0] if len(parts) == 1 else lambda context: all(_is_true(part(context)) for part in parts)

    def _comparison(self) -> _Reader:
        left = self._operand()
        if not (sign := self._take(*_COMPARISONS)):
            return left
        right = self._operand()
        if sign.startswith("!") and _null in (left, right):
            return lambda context: left(context) is not right(context)
        return lambda context: _compare(left(context), sign[:2], right(context))

    def _operand(self) -> _Reader:
        if not self._tokens:
            raise ValueError("it ends where a value is expected")
        token = self._tokens.pop()
        if token == "!":
            negated = self._operand()
            return lambda context: not _is_true(negated(context))
        if token == "(":
            group = self._either()
            if not self._take(")"):
                raise ValueError("a bracket is not closed")
            return group
        if token.startswith(("$", "{$")):
            self.expressions.append(expression := parse(token.strip("{}")))
            return lambda context: _or_null(value_of(expression, context))
        if len(token) > 1 and token[0] in "'\"":
            text = token[1:-1].replace("''", "'") if token[0] == "'" else token[1:-1]
            self.expressions += map(parse, EMBEDDED.findall(text))
            return lambda context: _or_null(interpolated(text, context))
        if token not in _WORDS and not re.fullmatch(_NUMBER, token):
            raise ValueError(f"`{token}` is not a value; write a text in single quotes")
        constant = _WORDS[token] if token in _WORDS else Decimal(token)
        return _null if constant is None else lambda _: constant


_condition = lru_cache(maxsize=2048)(_Condition)


def _null(_: Context) -> None:
    return None


def _or_null(value: Any) -> Any:
    return None if value is MISSING else value


def _is_true(value: Any) -> bool:
    return bool(value) and not (isinstance(value, str) and value.lower() == "false")


def _compare(left: Any, sign: str, right: Any) -> bool:
    if left is None or right is None:
        # So `status != 'Rejected'` is not met by a reply that has no status.
        return sign == "==" and left is right
    texts = isinstance(left, str), isinstance(right, str)
    first, second = _as_number(left), _as_number(right)
    # Two texts are equal only as texts, since '007' and '7' may be different accounts.
    if first is not None and second is not None and (sign in _ORDERS or not all(texts)):
        left, right = first, second
    elif sign in _ORDERS and not (all(texts) and first is None and second is None):
        return False
    elif any(texts) or isinstance(left, bool) or isinstance(right, bool):
        left, right = to_text(left).casefold(), to_text(right).casefold()
    return bool(_ORDERS[sign](left, right) if sign in _ORDERS else (left == right) == (sign == "=="))


def _as_number(value: Any) -> Decimal | None:
    is_number = isinstance(value, int | float | Decimal) and not isinstance(value, bool)
    number = Decimal(str(value)) if is_number or (isinstance(value, str) and re.fullmatch(_NUMBER, value)) else None
    return number if number is not None and number.is_finite() else None
