"""Reading the figures in text and data."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date, time
from decimal import Decimal
from typing import Any

from router.model.personal import TOKEN

# Digits that follow a letter are part of a name, unless that is a currency's code or the T of a timestamp.
_NUMBER = re.compile(r"(?:(?<![A-Za-z_\d])|(?<=\b[A-Z]{3})|(?<=\dT))(\d+(?:[.,]\d+)*)( ?%)?")
_LIST_MARKER = re.compile(r"^[ \t]*\d{1,2}[.)] (?=\S)", re.MULTILINE)
_WITH_POINT = re.compile(r"(\d+|\d{1,3}(,\d{2,3})*,\d{3})(\.\d+)?")
_WITH_COMMA = re.compile(r"(\d+|\d{1,3}(\.\d{3})+)(,\d+)?")


@dataclass(frozen=True)
class Figure:
    text: str
    """As it was written."""
    value: Decimal
    """Without its sign, since words often carry that."""
    is_percentage: bool = False


def figures_in(value: Any) -> Iterator[Figure]:
    """Yield the numbers in a value, and those written in its texts and keys."""
    if isinstance(value, Mapping):
        for pair in value.items():
            yield from figures_in(pair)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from figures_in(item)
    elif isinstance(value, str | date | time):
        yield from _in_text(str(value))
    elif isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        number = Decimal(str(value)) if isinstance(value, float) else Decimal(value)
        if number.is_finite():
            yield Figure(str(number), number.copy_abs())


def values_in(value: Any) -> frozenset[Decimal]:
    return frozenset(figure.value for figure in figures_in(value))


def _in_text(text: str) -> Iterator[Figure]:
    for digits, percent in _NUMBER.findall(_LIST_MARKER.sub("", TOKEN.sub(" ", text))):
        if _WITH_POINT.fullmatch(digits):
            yield Figure(digits, Decimal(digits.replace(",", "")), bool(percent))
        elif _WITH_COMMA.fullmatch(digits):
            yield Figure(digits, Decimal(digits.replace(".", "").replace(",", ".")), bool(percent))
        else:
            yield from (Figure(part, Decimal(part)) for part in re.split("[.,]", digits))
