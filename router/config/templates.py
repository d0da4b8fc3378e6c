"""A manifest's templates: `{ticker}`, `{ticker|lower}`, `{since or today-7d}`, `{caller.tenant}`, `{uuid}`."""

import re
import uuid
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from email.utils import format_datetime
from typing import Any

from router.model.caller import Caller
from router.model.errors import InvalidArguments

_PLACEHOLDER = re.compile(
    r"\{\{|\}\}|\{\s*(?P<name>[A-Za-z_][\w.+-]*)"
    r"(?:\s+or\s+(?P<default>[A-Za-z_][\w.+-]*|'[^'{}]*'|-?\d{1,18}))?"
    r"\s*(?:\|\s*(?P<filter>\w+)\s*)?\}"
)
_TIME = re.compile(r"(today|now)(?:([+-]\d{1,4})([dhm]))?")
_STEPS = {"d": timedelta(days=1), "h": timedelta(hours=1), "m": timedelta(minutes=1)}
_TEXT_FILTERS: dict[str, Callable[[str], str]] = {"lower": str.lower, "upper": str.upper, "text": str}
_TIME_FILTERS: dict[str, Callable[[datetime], Any]] = {
    "http": lambda moment: format_datetime(moment, usegmt=True),
    "unix": lambda moment: int(moment.timestamp()),
}


class MissingValue(LookupError):
    """A placeholder has no value for this call."""


def placeholders(template: Any) -> Iterator[str]:
    """Yield the names that a template needs from outside. Raises ValueError for an unknown filter."""
    if isinstance(template, Mapping | list):
        for part in template.values() if isinstance(template, Mapping) else template:
            yield from placeholders(part)
    elif isinstance(template, str):
        if re.search(r"\{\s*[A-Za-z_]", _PLACEHOLDER.sub("", template)):
            raise ValueError(f"`{template}` has a malformed placeholder; write {{{{ for a plain brace")
        for name, default, filter_name in _PLACEHOLDER.findall(template):
            filters = [*_TIME_FILTERS] if _TIME.fullmatch(name) else [*_TEXT_FILTERS, "unix"]
            if filter_name and filter_name not in filters:
                raise ValueError(f"`{template}` has an unknown filter; there are {' and '.join(filters)}")
            for used in (name, default):
                if re.match(r"[A-Za-z_]", used) and used != "uuid" and not _TIME.fullmatch(used):
                    yield used


def caller_values(caller: Caller) -> dict[str, Any]:
    """Return what templates can read of a caller. An attribute never stands in for the agent or the user."""
    values = {f"caller.{name}": value for name, value in caller.attributes.items()}
    return values | {"caller.agent": caller.agent, "caller.user": caller.user}


def render(template: Any, values: Mapping[str, Any], now: datetime) -> Any:
    """Fill a template. A lone placeholder keeps its value's type. Raises MissingValue."""
    if isinstance(template, Mapping):
        return {key: render(part, values, now) for key, part in template.items()}
    if isinstance(template, list):
        return [render(part, values, now) for part in template]
    if not isinstance(template, str):
        return template

    def value_of(found: re.Match[str]) -> Any:
        if not found["name"]:
            return found[0][0]
        try:
            return _value(found["name"], found["filter"], values, now)
        except MissingValue:
            if found["default"] is None:
                raise
            return _value(found["default"], found["filter"], values, now)

    if whole := _PLACEHOLDER.fullmatch(template):
        return value_of(whole)
    return _PLACEHOLDER.sub(lambda found: _as_text(value_of(found)), template)


def _value(name: str, filter_name: str | None, values: Mapping[str, Any], now: datetime) -> Any:
    if time := _TIME.fullmatch(name):
        moment = now + int(time[2]) * _STEPS[time[3]] if time[2] else now
        if time[1] == "today":
            moment = moment.replace(hour=0, minute=0, second=0)
        if filter_name in _TIME_FILTERS:
            return _TIME_FILTERS[filter_name](moment)
        return moment.strftime("%Y-%m-%d" if time[1] == "today" else "%Y-%m-%dT%H:%M:%SZ")
    value = _plain_value(name, values)
    if value is None:
        raise MissingValue(name)
    if filter_name in _TIME_FILTERS:
        return _TIME_FILTERS[filter_name](_as_moment(name, value))
    return _TEXT_FILTERS[filter_name](_as_text(value)) if filter_name else value


def _plain_value(name: str, values: Mapping[str, Any]) -> Any:
    if name.startswith("'"):
        return name[1:-1]
    if name.lstrip("-").isdecimal():
        return int(name)
    return str(uuid.uuid4()) if name == "uuid" else values.get(name)


def _as_moment(name: str, value: Any) -> datetime:
    try:
        moment = datetime.fromisoformat(str(value))
    except ValueError:
        raise InvalidArguments(f"`{name}` must be a date or a time, such as 2031-03-24.") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _as_text(value: Any) -> str:
    if isinstance(value, Decimal):
        return format(value, "f")
    return str(value).lower() if isinstance(value, bool) else str(value)
