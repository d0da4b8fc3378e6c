"""Finding records. The narrowest filter is read from its index, in order, and the others are tested on those rows."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import groupby, islice
from operator import attrgetter
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Connection, Select, exists, select, tuple_

from router.audit import rows, search_terms
from router.audit.customers import CustomerHash
from router.keyring import Keyring
from router.model.clock import to_micros
from router.model.errors import InvalidArguments, NotFound
from router.runtime.batches import batches
from router.store.audit_tables import SEALED, UNSEALED, audit_terms
from router.store.audit_tables import audit_records as table
from router.store.database import Database

_NARROW = ("id", "call_id", "run_id", "trace_id")
_BROAD = ("user_id", "operation", "outcome", "agent", "api", "kind", "version")
_ALWAYS_INDEXED = ("id", "call_id", "value")
"""The other indexes hold only sealed records."""
_OF_WHOLE_CALL = ("call_id", "run_id", "trace_id", "agent", "user_id")
_COLUMNS = (table.c.seq, table.c.id, table.c.at, table.c.body, table.c.mac, table.c.sealed)
_PAGE = 500
_TERMS_PAGE = 100
T = TypeVar("T")


class RecordQuery:
    """One search of the log. `equal` gives each column a value, or several to choose from. Bad input fails at once."""

    def __init__(
        self,
        database: Database,
        keys: Keyring,
        equal: Mapping[str, Any],
        *,
        value: search_terms.Scalar | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        after: str | None = None,
        before: str | None = None,
        where: Sequence[ColumnElement[bool]] = (),
    ) -> None:
        self._database, self._keys, self._where = database, keys, where
        self._equal = {name: _choices(name, wanted) for name, wanted in equal.items() if wanted is not None}
        self._phrase = None if value is None else search_terms.Phrase(value)
        self._since, self._until = checked_micros(since), checked_micros(until)
        self._lead = self._narrowest()
        # One call's records keep the order in which they were written, even if the clock was set back.
        self._order = ("seq",) if self._lead in ("id", "call_id") else ("at", "seq")
        self._after, self._before = self._place_of(after), self._place_of(before)

    def rows(self, *, newest_first: bool = False, limit: int | None = None) -> Iterator[Any]:
        size = _PAGE if limit is None else min(max(limit, 1), _PAGE)
        streams = [self._stream(statement, source, newest_first, size) for statement, source in self._statements()]
        merged = heapq.merge(*streams, key=self._place, reverse=newest_first)
        # Several streams may list one record.
        return limited((next(same) for _, same in groupby(merged, key=self._place)), limit)

    def among(self, places: Iterable[tuple[int, int]], *, newest_first: bool) -> Iterator[Any]:
        """Yield the rows that pass the filters, of those at these places. A place is a record's `at` and `seq`."""
        ordered = sorted(places, key=lambda place: place[-len(self._order) :], reverse=newest_first)
        tests = [self._unindexed(name).in_(wanted) for name, wanted in self._equal.items()]
        statement = select(*_COLUMNS).where(*tests, *self._where, *self._bounds(table, self._after, self._before))
        for seqs in batches([seq for _, seq in ordered], _PAGE):
            with self._database.read() as connection:
                page = connection.execute(statement.where(table.c.seq.in_(seqs))).all()
            page = sorted(page, key=self._place, reverse=newest_first)
            yield from self._with_phrase(page)

    def candidates(self, phrase: search_terms.Phrase) -> Iterator[Select[Any]]:
        """Yield statements for the records that may hold a phrase, under the filters that hold for a whole call."""
        same = [self._unindexed(name).in_(self._equal[name]) for name in _OF_WHOLE_CALL if name in self._equal]
        base = select(table.c.seq, table.c.id, table.c.at, table.c.call_id).where(*same)
        return self._by_terms(base, phrase)

    def _by_terms(self, base: Select[Any], phrase: search_terms.Phrase) -> Iterator[Select[Any]]:
        base = base.join_from(audit_terms, table, audit_terms.c.seq == table.c.seq)
        for lookup in self._with_records(phrase.lookups(self._keys.latest())):
            yield base.where(audit_terms.c.term.in_(lookup.terms), *map(_also_has, lookup.also))

    def _narrowest(self) -> str | None:
        narrow = [name for name in _NARROW if name in self._equal]
        broad = [name for name in _BROAD if name in self._equal]
        broad.sort(key=lambda name: name == "outcome" and "ok" in self._equal[name])
        return next(iter(narrow + (["value"] if self._phrase else []) + broad), None)

    def _statements(self) -> Iterator[tuple[Select[Any], Any]]:
        """Yield a statement for each value of the leading filter, since an index is in order only within a value."""
        others = [self._unindexed(name).in_(wanted) for name, wanted in self._equal.items() if name != self._lead]
        base = select(*_COLUMNS).where(*others, *self._where)
        if self._lead is None:
            yield base, table
        elif self._lead == "value":
            assert self._phrase
            yield from ((statement, audit_terms) for statement in self._by_terms(base, self._phrase))
        else:
            yield from ((base.where(table.c[self._lead] == wanted), table) for wanted in self._equal[self._lead])

    def _with_records(self, lookups: list[search_terms.TermLookup]) -> Iterator[search_terms.TermLookup]:
        """Keep the lookups whose term is in the index. An identifier can start with hundreds of words."""
        for page in batches(lookups, _TERMS_PAGE):
            with self._database.read() as connection:
                used = connection.execute(
                    select(*(exists().where(audit_terms.c.term.in_(item.terms)) for item in page))
                ).one()
            yield from (lookup for lookup, is_used in zip(page, used, strict=True) if is_used)

    def _with_phrase(self, page: Sequence[Any]) -> Iterable[Any]:
        return holding(self._database, self._keys, self._phrase, page, attrgetter("id")) if self._phrase else page

    def _stream(self, statement: Select[Any], source: Any, newest_first: bool, size: int) -> Iterator[Any]:
        order = [source.c[name] for name in self._order]
        statement = statement.order_by(*(column.desc() if newest_first else column for column in order))
        after, before = self._after, self._before
        while True:
            with self._database.read() as connection:
                bounded = statement.where(*self._bounds(source, after, before)).limit(size)
                page = self._page(connection, bounded, newest_first)[:size]
            yield from self._with_phrase(page)
            if len(page) < size:
                return
            # More is asked for only if the limit was not met, and then many rows may be needed.
            size = _PAGE
            after, before = (after, self._place(page[-1])) if newest_first else (self._place(page[-1]), before)

    def _page(self, connection: Connection, statement: Select[Any], newest_first: bool) -> Sequence[Any]:
        if self._lead in _ALWAYS_INDEXED:
            return connection.execute(statement).all()
        # Unsealed records are read first, so that one that is sealed meanwhile is read twice and not missed.
        found = {row.seq: row for part in (UNSEALED, SEALED) for row in connection.execute(statement.where(part)).all()}
        return sorted(found.values(), key=self._place, reverse=newest_first)

    def _bounds(self, source: Any, after: tuple[int, ...] | None, before: tuple[int, ...] | None) -> Iterator[Any]:
        place, by_time = tuple_(*(source.c[name] for name in self._order)), "at" in self._order
        at = source.c.at if by_time else self._unindexed("at")
        # Only the tighter bound on each side is given: SQLite seeks by one, and might choose the other.
        if self._since is not None and not (by_time and after and after[0] >= self._since):
            yield at >= self._since
            after = None if by_time else after
        if self._until is not None and not (by_time and before and before[0] < self._until):
            yield at < self._until
            before = None if by_time else before
        if after:
            yield place > after
        if before:
            yield place < before

    def _unindexed(self, name: str) -> ColumnElement[Any]:
        return rows.unindexed(name, is_sqlite=self._database.is_sqlite)

    def _place(self, row: Any) -> tuple[int, ...]:
        return tuple(getattr(row, name) for name in self._order)

    def _place_of(self, record_id: str | None) -> tuple[int, ...] | None:
        if record_id is None:
            return None
        with self._database.read() as connection:
            wanted = table.c.id.in_(_choices("id", record_id))
            row = connection.execute(select(table.c.at, table.c.seq).where(wanted)).first()
        if row is None:
            raise NotFound(f"No audit record has the id {record_id!r}.", hint="Page by the id of a listed record.")
        return self._place(row)


def holding(
    database: Database,
    keys: Keyring,
    sought: search_terms.Phrase | CustomerHash,
    items: Iterable[T],
    record_id: Callable[[T], str],
) -> Iterator[T]:
    """Yield the items whose record's personal values hold a phrase or name a customer. It decrypts each of them."""
    for batch in batches(items, rows.VALUES_AT_ONCE):
        with database.read() as connection:
            values = rows.fetch_values(connection, [record_id(item) for item in batch])
        for item in batch:
            if (row := values.get(record_id(item))) and sought.is_in(rows.decrypt_values(keys, row)):
                yield item


def in_order(streams: Iterable[Iterator[Any]], *, newest_first: bool) -> Iterator[Any]:
    """Merge the rows of several queries by time, and give each row once."""
    place = attrgetter("at", "seq")
    return (next(same) for _, same in groupby(heapq.merge(*streams, key=place, reverse=newest_first), key=place))


def limited(items: Iterator[T], limit: int | None) -> Iterator[T]:
    return items if limit is None else islice(items, min(max(limit, 0), 2**62))


def checked_micros(moment: datetime | None) -> int | None:
    if moment is not None and not (isinstance(moment, datetime) and moment.utcoffset() is not None):
        raise InvalidArguments(f"{moment} is not a time with a zone.", hint="Pass a datetime with tzinfo, such as UTC.")
    return None if moment is None else to_micros(moment)


def _also_has(one_of: frozenset[int]) -> ColumnElement[bool]:
    other = audit_terms.alias()
    return exists().where(other.c.term.in_(one_of), other.c.at == audit_terms.c.at, other.c.seq == audit_terms.c.seq)


def _choices(name: str, wanted: Any) -> list[Any]:
    """Return a filter's values, without those that no column could hold, which would make the driver fail."""
    choices = list(wanted) if isinstance(wanted, list | tuple | set | frozenset) else [wanted]
    kind = int if name == "version" else str
    if not all(isinstance(choice, kind) for choice in choices):
        what = "a whole number" if kind is int else "text"
        raise InvalidArguments(f"The filter on {name} must be {what}.", hint=f"Pass {what}, or leave the filter out.")
    storable = [choice for choice in choices if _storable(choice)]
    # Earlier releases wrote a long value whole.
    return list(dict.fromkeys([*storable, *map(rows.indexable, storable)]))


def _storable(value: str | int) -> bool:
    if isinstance(value, int):
        return abs(value) < 2**31
    return not any(char == "\0" or "\ud800" <= char <= "\udfff" for char in value)
