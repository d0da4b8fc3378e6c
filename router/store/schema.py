"""Creating and upgrading the database, and checking that it belongs to this environment."""

import threading
import uuid
from dataclasses import dataclass

from sqlalchemy import Connection, insert, inspect, select, text

from router.config.settings import DEV
from router.model.clock import Clock, to_micros
from router.model.errors import InvalidSettings
from router.runtime.resources import shipped
from router.store.database import Database, take_lock
from router.store.tables import deployment

HEAD = "0010"
"""The newest migration. Named here so that opening a current database does not load Alembic."""

_MIGRATION_LOCK = 0x726F75746572
_ALEMBIC = threading.Lock()


@dataclass(frozen=True)
class Deployment:
    """The id and the environment that a database was created with."""

    uuid: str
    environment: str


def prepare(database: Database, environment: str, clock: Clock, *, upgrade: bool = False) -> Deployment:
    """Create an empty database, or check an existing one. Only `dev` upgrades without being told to."""
    if version_of(database) != HEAD:
        database.use_write_ahead_log()
        with database.write() as connection:
            take_lock(connection, _MIGRATION_LOCK)
            _bring_up_to_date(connection, environment, clock, upgrade or environment == DEV)
    with database.read() as connection:
        return _deployment(connection, environment)


def version_of(database: Database) -> str | None:
    """Return the schema's version, or None if the database is empty."""
    with database.read() as connection:
        return _schema_version(connection)


def check(database: Database, environment: str) -> str | None:
    """Refuse what `prepare` would, and change nothing. Returns the schema's version, or None if it is empty."""
    with database.read() as connection:
        if (found := _schema_version(connection)) is not None:
            _require_usable(connection, found, environment, may_upgrade=environment == DEV)
        return found


def _require_usable(connection: Connection, found: str, environment: str, *, may_upgrade: bool) -> None:
    if found > HEAD:
        raise InvalidSettings(
            f"The database has schema {found}, and this release knows {HEAD} at most.",
            hint="Install the release that wrote it, or a later one.",
        )
    _deployment(connection, environment)
    if found != HEAD and not may_upgrade:
        raise InvalidSettings(
            f"The database has schema {found}, and this release needs {HEAD}.",
            hint="Back it up, then run `router db upgrade`.",
        )


def _bring_up_to_date(connection: Connection, environment: str, clock: Clock, may_upgrade: bool) -> None:
    found = _schema_version(connection)
    if found == HEAD:
        return
    if found is not None:
        _require_usable(connection, found, environment, may_upgrade=may_upgrade)
    _migrate(connection)
    if found is None:
        values = {"uuid": str(uuid.uuid4()), "environment": environment, "created_at": to_micros(clock.now())}
        connection.execute(insert(deployment).values(id=1, revision=0, **values))


def _migrate(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(shipped("migrations")).replace("%", "%%"))
    # Alembic keeps the running migration in module globals.
    with _ALEMBIC:
        try:
            command.upgrade(config, HEAD)
        except CommandError as error:
            hint = "Check that the database is this router's, and was not made by another program."
            raise InvalidSettings(f"The database cannot be upgraded: {error}.", hint=hint) from None


def _schema_version(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.scalar(text("SELECT version_num FROM alembic_version"))  # type: ignore[no-any-return]


def _deployment(connection: Connection, environment: str) -> Deployment:
    found = Deployment(*connection.execute(select(deployment.c.uuid, deployment.c.environment)).one())
    if found.environment != environment:
        raise InvalidSettings(
            f"This database belongs to the environment {found.environment!r}, not {environment!r}.",
            hint=f"Set the environment to {found.environment}, or use another home or database URL.",
        )
    return found
