"""The reports that syncs leave."""

from collections import Counter

import msgspec
from sqlalchemy import Connection, insert, select

from router.model.changes import SyncReport
from router.store.tables import sync_reports as table


def save(connection: Connection, report: SyncReport) -> None:
    connection.execute(insert(table), {"id": report.id, "report": msgspec.json.encode(report)})


def latest(connection: Connection, *, limit: int, offset: int) -> list[SyncReport]:
    query = select(table.c.report).order_by(table.c.seq.desc()).limit(limit).offset(offset)
    return [msgspec.json.decode(row, type=SyncReport) for row in connection.scalars(query)]


def counts(report: SyncReport) -> dict[str, int]:
    return dict(Counter(one.status for one in report.sources))
