"""Queries over the versions that one revision serves."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Select, func, or_, select

from router.facade.services import Services
from router.store.tables import memberships, versions

PAGE = 50


class Served:
    def __init__(self, services: Services) -> None:
        self.services = services
        self.revision = services.catalog.current()

    def select(self, *columns: Any) -> Select[Any]:
        number, ends = self.revision.number, memberships.c.to_revision
        query = select(*columns).select_from(memberships).join(versions)
        return query.where(memberships.c.from_revision <= number, or_(ends.is_(None), ends > number))

    def page(self, query: Select[Any], offset: int, size: int) -> tuple[Sequence[Any], int]:
        [(total,)] = self.rows(select(func.count()).select_from(query.order_by(None).subquery()))
        return self.rows(query.offset(offset).limit(size)), total

    def rows(self, query: Select[Any]) -> Sequence[Any]:
        with self.services.database.read() as connection:
            return connection.execute(query).all()
