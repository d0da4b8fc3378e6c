"""Suspensions are live state: each request reads them in the transaction that records it."""

from collections.abc import Set
from datetime import datetime

from sqlalchemy import Connection, delete, select

from router.model.caller import Caller
from router.model.clock import from_micros, to_micros
from router.model.errors import Denied
from router.model.governance import Suspension
from router.model.results import Operation
from router.store.database import insert_if_absent
from router.store.statements import Statement
from router.store.tables import suspensions as table

Suspended = Set[tuple[str, str]]
_NAMES = Statement(select(table.c.kind, table.c.name))


def current(connection: Connection) -> Suspended:
    return {(kind, name) for kind, name in _NAMES.rows(connection)}


def stops(suspended: Suspended, operation: Operation) -> bool:
    return ("api", operation.api) in suspended or ("operation", operation.id) in suspended


def check(suspended: Suspended, caller: Caller, operation: Operation | None = None) -> None:
    if suspended and (agent := next((name for name in caller.agent_names if ("agent", name) in suspended), None)):
        raise Denied(
            f"The agent {agent} is suspended.", hint="Stop, and tell an operator.", suspended=True, cause="suspended"
        )
    if operation and stops(suspended, operation):
        raise Denied(
            f"{operation.id} is suspended.",
            hint="Use find to get another operation.",
            suspended=True,
            cause="suspended",
        )


def add(connection: Connection, kind: str, name: str, actor: str | None, reason: str, now: datetime) -> bool:
    values = {"kind": kind, "name": name, "actor": actor, "reason": reason, "created_at": to_micros(now)}
    return connection.execute(insert_if_absent(connection, table).returning(table.c.kind), values).first() is not None


def lift(connection: Connection, kind: str, name: str) -> bool:
    return bool(connection.execute(delete(table).where(table.c.kind == kind, table.c.name == name)).rowcount)


def listed(connection: Connection) -> list[Suspension]:
    rows = connection.execute(select(table).order_by(table.c.created_at))
    return [
        Suspension(
            kind=row.kind, name=row.name, actor=row.actor, reason=row.reason, created_at=from_micros(row.created_at)
        )
        for row in rows
    ]
