"""One sync at a time, on either database."""

import os
import subprocess
import sys
import time
from contextlib import closing

import pytest

from router.store.database import Database
from tests.support.bank import refused
from tests.sync.site import Site, api, statuses

HOLDER = """
import os, sys
from router.store.database import Database
with Database(os.environ["ROUTER_DATABASE_URL"]).exclusive("sync") as mine:
    print(mine, flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def database(database_url):
    with closing(Database(database_url)) as opened:
        yield opened


def is_free(database, name="sync"):
    with database.exclusive(name) as mine:
        return mine


def test_a_name_has_one_holder_until_its_block_ends(database):
    with pytest.raises(KeyError), database.exclusive("sync") as mine:
        raise KeyError(seen := (mine, is_free(database), is_free(database), is_free(database, "other")))

    assert seen == (True, False, False, True)
    assert is_free(database)


def test_the_lock_dies_with_its_holder(database):
    with subprocess.Popen([sys.executable, "-c", HOLDER], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline().strip() == b"True"
        assert not is_free(database)
        holder.kill()

    # PostgreSQL needs a moment to see that the client has gone.
    assert any(is_free(database) or time.sleep(0.01) for _ in range(1000))


def test_two_schedulers_never_both_sync(bank):
    site, during = Site(bank.provider("site")), []
    bank.router.onboard(site.put("/a.json", api("one")))
    first, second = bank.router, bank.open()
    site.put("/a.json", api("one", "two"))
    bank.clock.advance(days=1)

    def try_too(*_):
        during.append(second._services.scheduler.sync_due(None))
        with refused("conflict", "Another sync"):
            second.sync()

    assert statuses(first.sync(progress=try_too)) == {"a": "published"}
    assert (during, second._services.scheduler.sync_due(None), len(second.sync_reports())) == ([None], None, 1)


if os.environ.get("ROUTER_TEST_POSTGRES"):

    def test_the_lock_outlasts_a_limit_on_idle_transactions(database, sql):
        sql.exec_driver_sql(f"ALTER DATABASE {sql.engine.url.database} SET idle_in_transaction_session_timeout = 100")

        with database.exclusive("sync"):
            sql.exec_driver_sql("SELECT pg_sleep(0.3)")
            assert not is_free(database)

    def test_a_lost_connection_does_not_fail_finished_work(database, sql):
        with database.exclusive("sync"):
            sql.exec_driver_sql(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
                "WHERE datname = current_database() AND state = 'idle in transaction'"
            )

        assert is_free(database)
