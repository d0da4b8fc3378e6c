"""Giving the writes of an `ask` their keys, so that asking again after a failure repeats none of them.

An idempotency row says which write of which run it is (`run_write`), and which `ask` last used it (`ask_id`).
Until an `ask` that used it has `answered`, a later `ask` of that run that makes the same write takes the row over,
and so gets the first result. Within one `ask`, two equal writes stay two, but only once the first has given a result.
A write that waits for approval keeps its row, so that a later `ask` finds that approval.
"""

from collections.abc import Callable
from typing import Any

from sqlalchemy import Connection, delete, exists, or_, select, update

from router.store.database import insert_if_absent
from router.store.tables import approvals
from router.store.tables import idempotency as table


def key_for(
    connection: Connection, run_write: str, ask_id: str, asked_key: str | None, hashed: Callable[[Any], str]
) -> str:
    """Choose the key of one write. `asked_key` is the one that the call came with, as a plan's step does."""
    if asked_key and is_in_use(connection, asked_key):
        return asked_key
    columns = (
        table.c.key,
        table.c.ask_id,
        table.c.asked_key,
        table.c.answered,
        table.c.result.is_(None).label("lacks_result"),
    )
    rows = connection.execute(select(*columns).where(table.c.run_write == run_write).order_by(table.c.created_at)).all()
    repeated = [row.key for row in rows if asked_key and row.asked_key == asked_key]
    left_over = [row.key for row in rows if (row.ask_id != ask_id or row.lacks_result) and not row.answered]
    if repeated or left_over or asked_key:
        return str([*repeated, *left_over, asked_key][0])
    # Numbered and not random, so that a write which waits for approval is asked for once.
    taken = {row.key for row in rows}
    return next(key for number in range(len(rows) + 1) if (key := hashed([run_write, number])) not in taken)


def is_in_use(connection: Connection, key: str) -> bool:
    """Say whether a call or an approval is kept under this key."""
    return bool(
        connection.scalar(select(or_(exists().where(table.c.key == key), exists().where(approvals.c.key == key))))
    )


def has_unknown_outcome(connection: Connection, ask_id: str) -> bool:
    """Say whether a write of this `ask` was sent and has no result."""
    return bool(connection.scalar(select(exists().where(table.c.ask_id == ask_id, table.c.state == "sent"))))


def mark_answered(connection: Connection, ask_id: str) -> None:
    """Note that the host has been told of these writes, so that the same write in a later `ask` is a new one."""
    connection.execute(update(table).where(table.c.ask_id == ask_id, table.c.state == "done").values(answered=True))


def reserve(connection: Connection, key: str, request_hash: str, ask_id: str, now: int) -> bool:
    """Reserve a key for one request, in a row that no call uses. Returns False if another request has it."""
    row = {"key": key, "request_hash": request_hash, "call_id": ask_id, "holder": ask_id, "created_at": now}
    connection.execute(insert_if_absent(connection, table), row | {"state": "reserved", "held_until": 0})
    return bool(connection.scalar(select(table.c.request_hash).where(table.c.key == key)) == request_hash)


def release(connection: Connection, key: str, ask_id: str) -> None:
    """Undo a reservation, unless an earlier `ask` made it."""
    connection.execute(delete(table).where(table.c.key == key, table.c.holder == ask_id))
