"""A pytest plugin that does once per process what a deployment does once, and every test would do again.

Only results that are the same for every test are kept. No database, index or router is shared.
"""

import gc
import os
import shutil
from functools import partial
from pathlib import Path

import pytest
from sqlalchemy import event, inspect

from router.store import database, schema

_MEMORY = Path("/dev/shm")
_STORE_TESTS = Path(__file__).parents[1] / "store"
_migrate, _sqlite = schema._migrate, database._sqlite
_migration = []


class _Statements(dict):
    """Compiled SQL for all SQLite engines. SQLAlchemy begins each key with the engine's own dialect object."""

    def get(self, key, default=None):
        return super().get(key[1:], default)

    def __setitem__(self, key, compiled):
        super().__setitem__(key[1:], compiled)


def _sqlite_sharing(statements, *arguments):
    engine = _sqlite(*arguments)
    engine.update_execution_options(compiled_cache=statements)
    return engine


def _migrate_by_replay(connection):
    """Alembic makes the first SQLite database, and the statements that it sent make the others."""
    if connection.dialect.name != "sqlite" or inspect(connection).get_table_names():
        _migrate(connection)
    elif _migration:
        for statement, parameters in _migration:
            connection.exec_driver_sql(statement, parameters).close()
    else:
        _migration[:] = _recorded_migration(connection)


def _recorded_migration(connection):
    sent = []

    def note(_connection, _cursor, statement, parameters, *_):
        sent.append((statement, parameters))

    event.listen(connection, "before_cursor_execute", note)
    _migrate(connection)
    event.remove(connection, "before_cursor_execute", note)
    return sent


def _memory_is_usable():
    """A container's is often tiny, or runs no programs."""
    return (
        os.access(_MEMORY, os.W_OK)
        and shutil.disk_usage(_MEMORY).free > 2**31
        and not os.statvfs(_MEMORY).f_flag & os.ST_NOEXEC
    )


def pytest_configure(config):
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    patch.setattr(schema, "_migrate", _migrate_by_replay)
    patch.setattr(database, "_sqlite", partial(_sqlite_sharing, _Statements()))
    # Every commit and index update waits for fsync, which no test can observe.
    if not {"TMPDIR", "PYTEST_DEBUG_TEMPROOT"} & os.environ.keys() and _memory_is_usable():
        patch.setenv("PYTEST_DEBUG_TEMPROOT", str(_MEMORY))
    # By default the collector walks every imported module and collected test again and again.
    gc.set_threshold(20_000)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(autouse=True)
def _store_tests_take_no_shortcut(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.path.is_relative_to(_STORE_TESTS):
            patch.setattr(schema, "_migrate", _migrate)
            patch.setattr(database, "_sqlite", _sqlite)
        yield
