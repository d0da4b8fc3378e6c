"""Durations, rates and money as people write them. Each reads to one canonical spelling."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, Self

from pydantic import PlainSerializer, PlainValidator

_SECONDS = {
    "year": 365 * 86400,
    "month": 30 * 86400,
    "week": 7 * 86400,
    "day": 86400,
    "hour": 3600,
    "minute": 60,
    "second": 1,
}
_SHORT = {"s": "second", "sec": "second", "m": "minute", "min": "minute", "h": "hour", "hr": "hour"}
_SHORT |= {"d": "day", "w": "week", "wk": "week", "mo": "month", "y": "year", "yr": "year"}
_SYMBOLS = {"€": "EUR", "£": "GBP"}
_MILLION = 1_000_000


def _unit_seconds(word: str) -> int | None:
    word = word.lower()
    if word == "ms":
        return None
    singular = word.removesuffix("s") or word
    return _SECONDS.get(_SHORT.get(singular, singular))


@dataclass(frozen=True, order=True)
class Duration:
    """A whole number of seconds. A month is 30 days and a year 365."""

    seconds: int

    @classmethod
    def parse(cls, value: Any) -> Self:
        if isinstance(value, cls):
            return value
        text = str(value).strip()
        if text == "0":
            return cls(0)
        found = re.fullmatch(r"(\d{1,9})\s*([A-Za-z]+)", text)
        if not found or (unit := _unit_seconds(found[2])) is None:
            raise ValueError("write a whole number and a unit, such as `15 minutes` or `30 days`")
        return cls(int(found[1]) * unit)

    def __str__(self) -> str:
        for name in ("year", "day", "hour", "minute"):
            if self.seconds and self.seconds % _SECONDS[name] == 0:
                count = self.seconds // _SECONDS[name]
                return f"{count} {name}{'' if count == 1 else 's'}"
        return f"{self.seconds} second{'' if self.seconds == 1 else 's'}"


@dataclass(frozen=True)
class Rate:
    """A number of calls that is allowed in a window of time."""

    calls: int
    window: Duration

    @classmethod
    def parse(cls, value: Any) -> Self:
        if isinstance(value, cls):
            return value
        found = re.fullmatch(
            r"(\d{1,3}(?:[,_ ]\d{3}){1,3}|\d{1,12})\s*(?:calls?|req|requests?)?\s*(?:/|per\b|an?\b|every\b)"
            r"\s*(\d{0,9})\s*([a-z]+)",
            str(value).strip().lower(),
        )
        if not found or not (unit := _unit_seconds(found[3])) or int(found[2] or 1) == 0:
            raise ValueError("write calls and a window, such as `60/minute` or `5/30 seconds`")
        return cls(int(re.sub(r"\D", "", found[1])), Duration(int(found[2] or 1) * unit))

    @property
    def per_minute(self) -> Decimal:
        return Decimal(self.calls * 60) / self.window.seconds

    def __str__(self) -> str:
        return f"{self.calls}/{str(self.window).removeprefix('1 ')}"


@dataclass(frozen=True)
class Money:
    """An exact amount: integer millionths of a currency's unit."""

    micros: int
    currency: str

    @classmethod
    def parse(cls, value: Any) -> Self:
        if isinstance(value, cls):
            return value
        text = str(value).strip()
        for symbol, code in _SYMBOLS.items():
            text = text.replace(symbol, f" {code} ").strip()
        number, code = r"(?P<amount>\d{0,12}\.\d+|\d{1,12})", r"(?P<code>[A-Za-z]{3})"
        found = re.fullmatch(rf"{number}\s*{code}", text) or re.fullmatch(rf"{code}\s*{number}", text)
        if not found:
            raise ValueError("write an amount with a decimal point and a currency code, such as `0.002 USD`")
        micros = Decimal(found["amount"]) * _MILLION
        if micros != int(micros):
            raise ValueError("an amount has at most six decimals")
        return cls(int(micros), found["code"].upper())

    @property
    def amount(self) -> Decimal:
        return Decimal(self.micros) / _MILLION

    def __str__(self) -> str:
        return f"{self.amount:f} {self.currency}"


@dataclass(frozen=True)
class Budget:
    """An amount of money that may be spent in a window of time, or in a whole run."""

    money: Money
    window: Duration | None

    @classmethod
    def parse(cls, value: Any) -> Self:
        if isinstance(value, cls):
            return value
        amount, *window = re.split(r"/|\bper\b|\ban?\b", str(value), maxsplit=1)
        try:
            return cls(Money.parse(amount), Rate.parse(f"1/{window[0]}").window if window else None)
        except ValueError:
            raise ValueError("write money and a window, such as `5 USD/day`") from None

    def __str__(self) -> str:
        return f"{self.money}/{str(self.window).removeprefix('1 ')}" if self.window else str(self.money)


BudgetText = Annotated[Budget, PlainValidator(Budget.parse), PlainSerializer(str)]
DurationText = Annotated[Duration, PlainValidator(Duration.parse), PlainSerializer(str)]
RateText = Annotated[Rate, PlainValidator(Rate.parse), PlainSerializer(str)]
MoneyText = Annotated[Money, PlainValidator(Money.parse), PlainSerializer(str)]
