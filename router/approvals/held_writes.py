"""Once a model's write is held or denied, its further writes to that operation wait for approval too.

Otherwise a model that is told "no" could pay the same sum in parts that policy lets through one by one.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import Connection, delete, select

from router.model.clock import to_micros
from router.store.database import insert_if_absent
from router.store.tables import held_writes

HELD_WRITE_REASON = "an earlier write of this run to this operation was held or denied"
_HOLD_KEPT_FOR = timedelta(days=30)


def hold_writes(connection: Connection, keys: Sequence[str], now: datetime) -> None:
    connection.execute(delete(held_writes).where(held_writes.c.expires_at < to_micros(now)))
    rows = [{"key": key, "expires_at": to_micros(now + _HOLD_KEPT_FOR)} for key in sorted(set(keys))]
    connection.execute(insert_if_absent(connection, held_writes), rows)


def is_held(connection: Connection, keys: Sequence[str], now: datetime) -> bool:
    held = select(held_writes.c.key).where(held_writes.c.key.in_(keys), held_writes.c.expires_at >= to_micros(now))
    return connection.execute(held).first() is not None
