import sqlite3
from contextlib import closing

import pytest


@pytest.fixture
def sql(bank):
    """Run statements on the database, as someone who has it and lacks the keys. Gives the last one's rows."""

    def run(statements):
        with closing(sqlite3.connect(bank.home / "router.db", isolation_level=None)) as connection:
            return [connection.execute(one).fetchall() for one in statements.split(";")][-1]

    return run
