"""Once a model's write is held or denied, its further writes to that operation wait for approval too.

Otherwise a model that is told "no" could pay the same sum in parts that policy lets through one by one.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import Connection, delete, select

from router.model.clock import to_micros
from router.store.database import insert_if_absent
from router.store.tables import held_writes as table

REASON = "an earlier write of this run to this operation was held or denied"
_KEPT_FOR = timedelta(days=30)


def hold(connection: Connection, keys: Sequence[str], now: datetime) -> None:
    connection.execute(delete(table).where(table.c.expires_at < to_micros(now)))
    rows = [{"key": key, "expires_at": to_micros(now + _KEPT_FOR)} for key in sorted(set(keys))]
    connection.execute(insert_if_absent(connection, table), rows)


def is_held(connection: Connection, keys: Sequence[str], now: datetime) -> bool:
    held = select(table.c.key).where(table.c.key.in_(keys), table.c.expires_at >= to_micros(now))
    return connection.execute(held).first() is not None
