"""The counts behind limits, in SQL, so that they hold across threads, processes and restarts.

A window slides: no span of its length ever holds more than the limit. Each row keeps the recent uses in at most
about sixty groups, and a group lapses one window after its last use.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from operator import itemgetter

import msgspec
from sqlalchemy import Connection, TextClause, bindparam, delete, select, text
from sqlalchemy.dialects import postgresql, sqlite

from router.controls.announcements import Announcement
from router.controls.limits import Limit
from router.model.clock import SECOND
from router.model.errors import OverBudget, RateLimited, RouterError
from router.store.statements import Statement
from router.store.tables import quotas

ALERT_PERCENT = 80
"""People are told when this much of a budget or a total is used."""

_GROUPS = 60
_PRUNE_EVERY = 3600 * SECOND
Uses = list[list[int]]
"""Groups of `[first use, last use, amount]`, oldest first. A provider's announcement is one `[remaining, quota]`."""

_USES = msgspec.json.Decoder(Uses)
_SQLITE, _POSTGRESQL = (
    insert.on_conflict_do_update(
        index_elements=["key"], set_={"uses": insert.excluded.uses, "expires_at": insert.excluded.expires_at}
    )
    for insert in (sqlite.insert(quotas), postgresql.insert(quotas))
)
_SAVE = Statement(_SQLITE, postgresql=_POSTGRESQL)


@dataclass(frozen=True)
class Allowance:
    """The limits of one request, and the name under which its provider's announcements are kept."""

    limits: Sequence[Limit]
    provider: str

    @property
    def announced(self) -> list[str]:
        return [f"hold {self.provider}", f"left {self.provider}"]

    @property
    def keys(self) -> list[str]:
        return [*(limit.key for limit in self.limits), *self.announced]


def reserve(connection: Connection, allowance: Allowance, now: int) -> list[Limit]:
    """Count the request against every limit, or against none and raise RateLimited or OverBudget.

    Returns the budgets that are now nearly spent.
    """
    rows = _locked(connection, [limit.key for limit in allowance.limits], allowance.announced)
    counted = _require_room(rows, allowance, now)
    for limit, uses in counted:
        if uses and now - uses[-1][0] < limit.window_s * SECOND // _GROUPS:
            uses[-1] = [min(uses[-1][0], now), max(uses[-1][1], now), uses[-1][2] + limit.amount]
        else:
            uses.append([now, now, limit.amount])
    _save(connection, ((limit.key, uses, uses[-1][1] + limit.window_s * SECOND) for limit, uses in counted))
    return [limit for limit, uses in counted if limit.is_budget and is_nearly_reached(_total(uses), limit.most)]


def is_nearly_reached(used: int, most: int) -> bool:
    return used * 100 >= most * ALERT_PERCENT


def mark(connection: Connection, name: str, now: int, for_s: int) -> bool:
    """Set a named flag for this many seconds. Returns False, and changes nothing, if it is set already."""
    key = f"mark {hashlib.sha256(name.encode()).hexdigest()}"
    if _locked(connection, [key], []).get(key, ([], 0))[1] > now:
        return False
    _save(connection, [(key, [], now + for_s * SECOND)])
    return True


def used_by_each(connection: Connection, start: str, end: str, now: int, window_s: int) -> dict[str, int]:
    """Return the use of each count whose key has this start and end, by what stands between them."""
    chosen = quotas.c.key.startswith(start, autoescape=True), quotas.c.key.endswith(end, autoescape=True)
    rows = connection.execute(select(quotas.c.key, quotas.c.uses).where(*chosen, quotas.c.expires_at > now))
    since = now - window_s * SECOND
    return {
        key[len(start) : -len(end)]: _total([group for group in _USES.decode(uses) if group[1] > since])
        for key, uses in rows
    }


def check(connection: Connection, allowance: Allowance, now: int) -> None:
    """Raise what `reserve` would, and count nothing."""
    _require_room(_read(connection, allowance.keys), allowance, now)


def release(connection: Connection, allowance: Allowance, reserved_at: int) -> None:
    """Give back what was reserved for a request that certainly never left."""
    rows = _locked(connection, [limit.key for limit in allowance.limits], [])
    for limit in allowance.limits:
        for group in reversed(rows[limit.key][0] if limit.key in rows else ()):
            if group[0] <= reserved_at <= group[1] and group[2] >= limit.amount:
                group[2] -= limit.amount
                break
    _save(connection, ((key, uses, expires_at) for key, (uses, expires_at) in rows.items()))


def announce(connection: Connection, allowance: Allowance, announcement: Announcement, now: int) -> None:
    """Keep what a provider announced. A pause has its own row, so that a slower reply cannot lift or shorten it."""
    hold, left = allowance.announced
    if announcement.retry_after_s is not None:
        earlier = _locked(connection, [hold], []).get(hold, ([], 0))[1]
        _save(connection, [(hold, [[0, 0]], max(earlier, now + int(announcement.retry_after_s * SECOND)))])
    elif announcement.remaining is not None:
        # With no time of reset there is nothing to wait for, but the provider is still worth avoiding.
        remaining, for_s = announcement.remaining, announcement.reset_s
        if for_s is None:
            remaining, for_s = max(remaining, 1), 60.0
        _save(connection, [(left, [[remaining, announcement.quota or 0]], now + int(for_s * SECOND))])


def shares_left(connection: Connection, allowances: Sequence[Allowance], now: int) -> list[float]:
    """Return for each allowance the part of its tightest rate limit that is unused, from 0 to 1."""
    rows = _read(connection, [key for allowance in allowances for key in allowance.keys])
    shares = []
    for allowance in allowances:
        own = [limit for limit in allowance.limits if limit.key.startswith(("api ", "operation ", "pool "))]
        left = [1 - _total(_current(rows, limit, now)) / limit.most if limit.most else 0 for limit in own]
        for key in allowance.announced:
            if key in rows and rows[key][1] > now:
                remaining, quota = rows[key][0][0]
                left.append(remaining / (quota or 20))
        shares.append(max(0.0, min([1.0, *left])))
    return shares


@dataclass
class Pruner:
    """Deletes lapsed rows now and then. Each run and each user leaves some."""

    due: int = 0

    def prune(self, connection: Connection, now: int) -> None:
        if now >= self.due:
            self.due = now + _PRUNE_EVERY
            lapsed = select(quotas.c.key).where(quotas.c.expires_at < now).with_for_update(skip_locked=True)
            connection.execute(delete(quotas).where(quotas.c.key.in_(lapsed)))


def _require_room(rows: Mapping[str, tuple[Uses, int]], allowance: Allowance, now: int) -> list[tuple[Limit, Uses]]:
    """Return each limit with its current uses. Raises unless all of them have room."""
    for key in allowance.announced:
        if key in rows and rows[key][1] > now and rows[key][0][0][0] <= 0:
            raise _rate_limited("The provider has asked for a pause.", rows[key][1] - now)
    counted = [(limit, _current(rows, limit, now)) for limit in allowance.limits]
    full = [(_wait(limit, uses, now), limit) for limit, uses in counted if _total(uses) + limit.amount > limit.most]
    if full:
        raise _refusal(*max(full, key=lambda pair: (pair[1].is_budget, pair[0] is None, pair[0] or 0)))
    return counted


def _locked(connection: Connection, keys: list[str], also: list[str]) -> dict[str, tuple[Uses, int]]:
    if connection.dialect.name == "sqlite" or not keys:
        return _read(connection, keys + also)
    values = {f"k{n}": key for n, key in enumerate(sorted(keys))}
    rows = connection.execute(_locking(len(keys)), {**values, "also": also})
    return {key: (_USES.decode(uses), expires_at) for key, uses, expires_at in rows}


@lru_cache(maxsize=128)
def _locking(count: int) -> TextClause:
    """Makes the missing rows and locks all of them, in the order given, so that two calls cannot deadlock.

    It reads the rows in `also` too, and leaves them unlocked.
    As text, since SQLAlchemy would compile an INSERT of several rows anew each time.
    """
    rows = ", ".join(f"(:k{n}, '[]', 0)" for n in range(count))
    return text(
        f"WITH locked AS (INSERT INTO quotas (key, uses, expires_at) VALUES {rows} "
        "ON CONFLICT (key) DO UPDATE SET key = excluded.key RETURNING key, uses, expires_at) "
        "SELECT * FROM locked UNION ALL SELECT key, uses, expires_at FROM quotas WHERE key = ANY(CAST(:also AS text[]))"
    )


def _read(connection: Connection, keys: list[str]) -> dict[str, tuple[Uses, int]]:
    rows = _reading(len(keys)).rows(connection, {f"k{n}": key for n, key in enumerate(keys)}) if keys else ()
    return {key: (_USES.decode(uses), expires_at) for key, uses, expires_at in rows}


@lru_cache(maxsize=128)
def _reading(count: int) -> Statement:
    return Statement(select(quotas).where(quotas.c.key.in_([bindparam(f"k{n}") for n in range(count)])))


def _save(connection: Connection, rows: Iterable[tuple[str, Uses, int]]) -> None:
    if values := [{"key": key, "uses": msgspec.json.encode(uses), "expires_at": at} for key, uses, at in rows]:
        _SAVE.write(connection, values)


def _current(rows: Mapping[str, tuple[Uses, int]], limit: Limit, now: int) -> Uses:
    since = now - limit.window_s * SECOND
    return [group for group in rows[limit.key][0] if group[1] > since] if limit.key in rows else []


def _total(uses: Uses) -> int:
    return sum(map(itemgetter(2), uses))


def _wait(limit: Limit, uses: Uses, now: int) -> int | None:
    """Return the time until there is room, or None if there never will be."""
    over = _total(uses) + limit.amount - limit.most
    for _, last, amount in uses:
        over -= amount
        if over <= 0:
            return last + limit.window_s * SECOND - now
    return None


def _refusal(wait: int | None, limit: Limit) -> RouterError:
    if limit.is_budget:
        return OverBudget(f"The call would exceed the budget of {limit.label}.")
    if wait is None:
        return RateLimited(f"The limit is {limit.label}.", hint="Ask an administrator to raise it.", retry_after_s=None)
    return _rate_limited(f"The limit of {limit.label} is reached.", wait)


def _rate_limited(message: str, wait: int) -> RateLimited:
    seconds = -(-wait // 1000) / 1000
    return RateLimited(message, hint=f"Call again in {seconds:,g} seconds.", retry_after_s=seconds)
