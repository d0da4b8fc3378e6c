"""Python values to the server's JSON, and its JSON back to results and errors."""

import math
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any, TypeVar

import msgspec

from router.exact import exactjson, typed
from router.model.errors import InvalidArguments, RouterError
from router.model.results import Attempt, Step, Write

T = TypeVar("T")
_DETAILS = {
    "attempts": tuple[Attempt, ...],
    "steps": tuple[Step, ...],
    "writes": tuple[Write, ...],
    "retry_after_s": float | None,
}


def encode(body: Mapping[str, Any]) -> bytes:
    try:
        _require_finite(body)
        marks = list(typed.marks(body))
        return exactjson.dumps({**body, "types": marks} if marks else body)
    except (TypeError, ValueError, RecursionError, OverflowError) as error:
        hint = "Give text, finite numbers, booleans, times, bytes, files, or lists and dicts of them."
        raise InvalidArguments(f"A value cannot be sent: {error}.", hint=hint) from None


def decode(body: bytes, kind: type[T]) -> T:
    """Raises ValueError."""
    return _convert(_restored(body), kind)  # type: ignore[no-any-return]


def error_of(body: bytes) -> RouterError:
    """From problem details. Raises ValueError if they are not the router's."""
    problem = _restored(body)
    try:
        details = {name: _convert(value, _DETAILS.get(name, Any)) for name, value in problem["details"].items()}
        # A subclass that shares its parent's code comes after it.
        kind = next((one for one in error_kinds() if one.code == problem["code"]), RouterError)
        return kind(problem["detail"], hint=problem["hint"], **details)
    except (LookupError, TypeError, AttributeError):
        raise ValueError("not the router's problem details") from None


def error_kinds(kind: type[RouterError] = RouterError) -> Iterator[type[RouterError]]:
    yield kind
    for child in kind.__subclasses__():
        yield from error_kinds(child)


def _restored(body: bytes) -> Any:
    plain = exactjson.loads(body)
    if not isinstance(plain, dict):
        raise ValueError("not a JSON object")
    return typed.restored(plain, plain.pop("types", ()))


def _convert(plain: Any, kind: Any) -> Any:
    try:
        return msgspec.convert(plain, kind, builtin_types=(Decimal,))
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None


def _require_finite(value: Any) -> None:
    """The encoder would write null for NaN, and the argument would quietly vanish."""
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            _require_finite(item)
    elif (isinstance(value, float) and not math.isfinite(value)) or (
        isinstance(value, Decimal) and not value.is_finite()
    ):
        raise ValueError("a number is not finite")
