"""Reading a provider's value as the type that the ontology declares."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from email.utils import parsedate_to_datetime
from typing import Any

from router.model.vocabulary import Datatype

_NOTHING = ("", "none", "null", "n/a", "nan", "-")
_NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECONDS_FROM = 10**11
"""As seconds this is the year 5138; as milliseconds, 1973."""


def convert(value: Any, datatype: Datatype) -> Any:
    """None for a value that stands for nothing. Raises ValueError, without quoting the value."""
    if value is None or value == "":
        return None
    if datatype != "string" and isinstance(value, str) and value.strip().lower() in _NOTHING:
        return None
    try:
        return _CONVERTERS[datatype](value)
    except (ValueError, TypeError, ArithmeticError, LookupError):
        raise ValueError(f"is not a {datatype}") from None


def _string(value: Any) -> str | None:
    if isinstance(value, bool) or not isinstance(value, str | int | Decimal):
        raise TypeError
    return None if value == "None" else str(value)


def _decimal(value: Any) -> Decimal:
    if isinstance(value, bool) or not _NUMBER.fullmatch(text := str(value).strip()):
        raise ValueError
    return Decimal(text)


def _integer(value: Any) -> int:
    if (number := _decimal(value)) != int(number):
        raise ValueError
    return int(number)


def _boolean(value: Any) -> bool:
    return {"true": True, "false": False}[str(value).lower()]


def _moment(value: Any) -> datetime:
    """In the zone that the value gives, or UTC."""
    text = str(value).strip()
    compact_date = len(text) == 8 and text.isdigit()
    if _NUMBER.fullmatch(text) and not compact_date:
        number = _decimal(text)
        return _EPOCH + timedelta(microseconds=int(number * (1000 if number >= _MILLISECONDS_FROM else 1_000_000)))
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = parsedate_to_datetime(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _date(value: Any) -> date:
    return _moment(value).date()


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "string": _string,
    "decimal": _decimal,
    "integer": _integer,
    "boolean": _boolean,
    "date": _date,
    "dateTime": lambda value: _moment(value).astimezone(UTC),
}
