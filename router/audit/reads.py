"""Which operations a run, or an agent acting for a user, has read from.

The log is the only store of this. An intent is committed before its request is sent, and a repeat before its stored
result is returned, so no reply can reach a caller unremembered, whatever rules were in force at the time.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from sqlalchemy import CompoundSelect, Connection, Select, bindparam, func, select, union_all

from router.audit import rows
from router.store.archive_tables import audit_stubs
from router.store.audit_tables import SEALED, UNSEALED, audit_links
from router.store.audit_tables import audit_records as table
from router.store.database import Database

READING = ("intent", "repeat")
"""The kinds of record after which a reply may reach the caller."""
_LONGEST_CATCH_UP = 2000
"""With more new records than this, it is quicker to look a reader up in its index than to scan them all."""
_MOST_READERS = 10_000
_CHAIN_LENGTH = select(func.coalesce(func.max(audit_links.c.position), 0))
_BODY = select(table.c.body).where(table.c.seq == bindparam("seq"))
_STUB = select(audit_stubs.c.operation, audit_stubs.c.revision).where(audit_stubs.c.seq == bindparam("seq"))


@dataclass(frozen=True, kw_only=True)
class Reader:
    """A run, an agent acting for a user or for none, or such an agent within a run."""

    run_id: str | None = None
    agent: str | None = None
    user: str | None = None


@dataclass(frozen=True, kw_only=True)
class Read:
    """A reader's use of one version of an operation."""

    operation: str
    version: int
    revision: int
    last_at: int


_Reads = Mapping[tuple[str, int], Read]


class ReadLog:
    """Answers from the log, and asks it only for what has come since a reader's last question.

    That goes by position in the chain, since neither times nor sequence numbers follow the order of commits.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._known: dict[Reader, tuple[int, _Reads]] = {}
        """By reader, a position in the chain and every read up to it."""

    def reads(self, reader: Reader, *, since: int = 0) -> list[Read]:
        """Return the reader's reads that any process has committed. `since` must not go back for one reader."""
        position, reads = self._known.get(reader, (None, {}))
        columns = _columns(reader)
        values = {name: rows.indexable(value) for name, value in columns.items() if value is not None}
        shape = tuple((name, value is None) for name, value in columns.items())
        with self._database.read() as connection:
            length = connection.scalar(_CHAIN_LENGTH) or 0
            catches_up = position is not None and 0 <= length - position <= _LONGEST_CATCH_UP
            query = _query(shape, catches_up=catches_up, is_sqlite=self._database.is_sqlite)
            found = connection.execute(query, {**values, "since": since, "position": position}).all()
            reads = _joined(connection, reads, found)
        if len(self._known) >= _MOST_READERS:
            self._known.clear()
        self._known[reader] = length, reads
        return [read for read in reads.values() if read.last_at >= since]


def _columns(reader: Reader) -> dict[str, str | None]:
    """Return the value that each column must have, beginning with the column whose index is narrowest."""
    columns: dict[str, str | None] = {"run_id": reader.run_id} if reader.run_id else {}
    if reader.user:
        columns |= {"user_id": reader.user, "agent": reader.agent}
    elif reader.agent:
        columns |= {"agent": reader.agent, "user_id": None}
    return columns


@cache
def _query(shape: tuple[tuple[str, bool], ...], *, catches_up: bool, is_sqlite: bool) -> CompoundSelect[Any]:
    """Build one statement for the sealed and the unsealed records, so that none is missed while it is sealed.

    `shape` names each column to match, and says whether it must be null.
    """

    def column(name: str, *, indexed: bool = False) -> Any:
        return table.c[name] if indexed else rows.unindexed(name, is_sqlite=is_sqlite)

    def matching(*indexed: str) -> Any:
        tests = [
            column(name).is_(None) if is_null else column(name, indexed=name in indexed) == bindparam(name)
            for name, is_null in shape
        ]
        tests += [column("kind").in_(READING), column("at", indexed="at" in indexed) >= bindparam("since")]
        key = column("operation"), column("version")
        return select(*key, func.max(table.c.at), func.max(table.c.seq)).where(*tests).group_by(*key)

    if catches_up:
        newer = select(audit_links.c.seq).where(audit_links.c.position > bindparam("position"))
        sealed = matching().where(table.c.seq.in_(newer))
    else:
        sealed = matching(shape[0][0], "at").where(SEALED)
    archived = [_archived(shape)] if shape[0][0] == "run_id" else []
    return union_all(matching().where(UNSEALED), sealed, *archived)


def _archived(shape: tuple[tuple[str, bool], ...]) -> Select[Any]:
    """A run may go on after its reads were archived. Other readers look back only over a window, which is kept."""
    stub = audit_stubs.c
    tests = [stub[name].is_(None) if is_null else stub[name] == bindparam(name) for name, is_null in shape]
    latest = select(stub.operation, stub.version, func.max(stub.at), func.max(stub.seq))
    return latest.where(*tests, stub.kind.in_(READING)).group_by(stub.operation, stub.version)


def _joined(connection: Connection, known: _Reads, found: Any) -> _Reads:
    reads = dict(known)
    for operation, version, at, seq in found:
        if earlier := reads.get((operation, version)):
            reads[operation, version] = replace(earlier, last_at=max(at, earlier.last_at))
        else:
            body = connection.scalar(_BODY, {"seq": seq})
            record: Any = rows.parse_record(body) if body else connection.execute(_STUB, {"seq": seq}).one()
            reads[operation, version] = Read(
                operation=record.operation or operation, version=version, revision=record.revision or 0, last_at=at
            )
    return reads
