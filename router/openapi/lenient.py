"""Readers for fields that published specs fill with the wrong kind of value."""

from decimal import Decimal
from typing import Any

from router.exact.exactjson import MAX_DIGITS

Node = dict[str, Any]


def as_mapping(value: Any) -> Node:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    """A lone value counts as a list of one."""
    if isinstance(value, list):
        return value
    return [] if value is None else [value]


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(value) if isinstance(value, int | float | Decimal) else ""


def as_flag(value: Any) -> bool:
    return value is True or (isinstance(value, str) and value.lower() in ("true", "yes"))


def as_number(value: Any) -> int | Decimal | None:
    text = "" if isinstance(value, bool) else as_text(value).strip()
    try:
        number = Decimal(text)
    except ArithmeticError:
        return None
    if not number.is_finite() or abs(number.adjusted()) > MAX_DIGITS or not text.isascii() or "_" in text:
        return None
    return int(number) if text.lstrip("+-").isdigit() else number


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: max(length - 1, 0)].rstrip() + "…"[:length]
