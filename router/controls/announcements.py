"""What a provider's headers say of its rate limits."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

_LONGEST_WAIT_S = 86_400.0
_LONGEST_FIELD = 2000
_REMAINING = re.compile(r"((?:x-)?rate-?limit-)remaining(|-second|-minute|-hour|-day)")
# Waiting out a whole hour or day, when it may be about to end, would cost more than one refusal does.
_SHORT_WINDOWS_S = {"-second": 1.0, "-minute": 60.0}
_NUMBER = re.compile(r"[0-9]{1,30}(\.[0-9]{1,30})?")
_MEMBER = re.compile(r'(?:"(?:[^"\\]|\\.)*"|[^,"])+')
_PARAMETER = re.compile(r'(?:"(?:[^"\\]|\\.)*"|[^;"])+')
_EPOCH_S = 1e9
_EPOCH_MS = 1e12


@dataclass(frozen=True, kw_only=True)
class Announcement:
    """What a provider's reply says about its rate limit."""

    retry_after_s: float | None = None
    remaining: int | None = None
    quota: int | None = None
    reset_s: float | None = None

    @property
    def wait_s(self) -> float | None:
        """How long the provider asks us to wait, if it does."""
        return self.reset_s if self.retry_after_s is None and self.remaining == 0 else self.retry_after_s


def read_announcement(
    headers: Mapping[str, str], now: datetime, *, reset: str | None, refused: bool
) -> Announcement | None:
    """Read a reply's rate-limit headers, if it has any. `Retry-After` counts only if the request was `refused`.

    Names are in lower case. Of several limits, the one with the fewest requests left is given.
    """
    retry_after_s = _retry_after(headers["retry-after"], now) if refused and "retry-after" in headers else None
    fields = {name: text[:_LONGEST_FIELD] for name, text in headers.items() if "limit" in name}
    limits = [*_structured(fields), *_separate(fields, now, reset)] if fields else []
    if not limits:
        return None if retry_after_s is None else Announcement(retry_after_s=retry_after_s)
    least = min(limits, key=lambda limit: (limit.remaining, -(limit.reset_s or 0), limit.quota is None))
    return Announcement(
        retry_after_s=retry_after_s, remaining=least.remaining, quota=least.quota, reset_s=least.reset_s
    )


def header_date(text: str) -> datetime | None:
    """Read a date in one of HTTP's three forms or ISO 8601, as UTC. Returns None if it is in none of them."""
    text = text[:100].strip().strip('"')
    for parse in (parsedate_to_datetime, datetime.fromisoformat):
        with suppress(ValueError, OverflowError, IndexError):
            moment = parse(text)
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    return None


def _retry_after(text: str, now: datetime) -> float | None:
    seconds = _number(text)
    return _until(text, now) if seconds is None else _bounded(seconds)


def _structured(fields: Mapping[str, str]) -> Iterator[Announcement]:
    """The `RateLimit` field: a list of named limits in the current draft, one dictionary in draft 07."""
    members = _MEMBER.findall(fields.get("ratelimit", ""))
    policies = dict(map(_item, _MEMBER.findall(fields.get("ratelimit-policy", ""))))
    for name, parameters in map(_item, members):
        policy = policies.get(name, {})
        if (remaining := _count(parameters.get("r", ""))) is None:
            continue
        # A quota of bytes or of concurrent requests says how many requests are left only when none are.
        if remaining == 0 or policy.get("qu", "requests") == "requests":
            yield Announcement(
                remaining=remaining, quota=_count(policy.get("q", "")), reset_s=_seconds(parameters.get("t", ""))
            )
    named = _pairs(members)
    if (remaining := _count(named.get("remaining", ""))) is not None:
        yield Announcement(
            remaining=remaining, quota=_count(named.get("limit", "")), reset_s=_seconds(named.get("reset", ""))
        )


def _separate(fields: Mapping[str, str], now: datetime, unit: str | None) -> Iterator[Announcement]:
    for name, text in fields.items():
        match = _REMAINING.fullmatch(name)
        if match and (remaining := _count(text)) is not None:
            prefix, window = match.groups()
            reset_s = _reset(fields.get(f"{prefix}reset{window}", ""), now, unit)
            yield Announcement(
                remaining=remaining,
                quota=_count(fields.get(f"{prefix}limit{window}", "")),
                reset_s=_SHORT_WINDOWS_S.get(window) if reset_s is None else reset_s,
            )


def _reset(text: str, now: datetime, unit: str | None) -> float | None:
    number = _number(text)
    if number is None:
        return _until(text, now) if text else None
    unit = unit or ("epoch_milliseconds" if number >= _EPOCH_MS else "epoch" if number >= _EPOCH_S else "seconds")
    if unit == "date":
        return None
    seconds = number / 1000 if unit.endswith("milliseconds") else number
    return _bounded(seconds - now.timestamp() if unit.startswith("epoch") else seconds)


def _item(member: str) -> tuple[str, dict[str, str]]:
    name, *parameters = _PARAMETER.findall(member) or [""]
    return name.strip(' \t"'), _pairs(parameters)


def _pairs(texts: list[str]) -> dict[str, str]:
    return {key.strip().lower(): value.strip(' \t"') for key, _, value in (text.partition("=") for text in texts)}


def _number(text: str) -> float | None:
    """The first of a list, as in `100, 100;w=60` or a header that was sent twice."""
    first = text.partition(",")[0].partition(";")[0].strip()
    return float(first) if _NUMBER.fullmatch(first) else None


def _count(text: str) -> int | None:
    number = _number(text)
    return None if number is None or number >= 1e15 else int(number)


def _seconds(text: str) -> float | None:
    number = _number(text)
    return None if number is None else _bounded(number)


def _until(text: str, now: datetime) -> float | None:
    moment = header_date(text)
    return None if moment is None else _bounded((moment - now).total_seconds())


def _bounded(wait_s: float) -> float:
    return min(max(wait_s, 0.0), _LONGEST_WAIT_S)
