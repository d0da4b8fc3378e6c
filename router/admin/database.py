"""Checking a database, and upgrading one that the router refuses to open until that is done."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import make_url

from router.config.settings import Settings, load_settings
from router.model.clock import Clock
from router.model.errors import NotFound
from router.store import schema
from router.store.database import Database


@dataclass(frozen=True, kw_only=True)
class Upgrade:
    """The versions of the schema before and after an upgrade."""

    before: str | None
    """None if the database was empty."""
    after: str


def upgrade(home: Path) -> Upgrade:
    """Upgrade the schema in one transaction. It is safe to repeat, and to run from several hosts at once."""
    settings = load_settings(home)
    with closing(existing_database(home, settings)) as database:
        before = schema.version_of(database)
        schema.prepare(database, settings.environment, Clock(), upgrade=True)
    return Upgrade(before=before, after=schema.HEAD)


def existing_database(home: Path, settings: Settings) -> Database:
    """Open a database without creating it. Raises NotFound for a missing SQLite file."""
    database = Database(settings.database_url or Database.url_in(home), lock_timeout_s=settings.lock_timeout_s)
    if database.is_sqlite and not (file := _sqlite_file(home, settings)).is_file():
        database.close()
        raise NotFound(
            f"There is no database at {file}.",
            hint="Name the router's folder with --home or ROUTER_HOME, or restore the file. "
            "For a new router, `router onboard SPEC` makes it.",
        )
    return database


def _sqlite_file(home: Path, settings: Settings) -> Path:
    return Path(make_url(settings.database_url or Database.url_in(home)).database or "")


def ping(database: Database) -> None:
    """Raise StoreUnavailable if the database does not answer."""
    with database.read() as connection:
        connection.exec_driver_sql("SELECT 1")
