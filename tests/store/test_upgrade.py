"""`router db upgrade`, with a later release's migration."""

import json
import shutil

import pytest
from sqlalchemy import inspect

from router.runtime.resources import shipped
from router.store import schema
from tests.support.bank import EVERYONE, QUOTE, refused

FIRST = schema.HEAD
MIGRATION = f"""
from alembic import op

revision, down_revision = "9000", "{FIRST}"

def upgrade():
    op.execute("CREATE TABLE later (id INTEGER)")
"""


@pytest.fixture
def later_release(bank, monkeypatch):
    """A prod database of today's, met by a release with one more migration. Gives that migration's file."""
    monkeypatch.setenv("ROUTER_ENVIRONMENT", "prod")
    bank.prod(EVERYONE, quotes=QUOTE)
    bank.restart()
    shutil.copytree(shipped("migrations"), bank.folder / "migrations")
    monkeypatch.setattr(schema, "shipped", lambda name: bank.folder / name)
    monkeypatch.setattr(schema, "HEAD", "9000")
    return bank.write("migrations/versions/9000_later.py", MIGRATION)


def test_older_database_waits_for_the_command(bank, cli, sql, later_release):
    with refused("invalid_settings", "router db upgrade"):
        bank.open()
    status, output, _ = cli("doctor")
    assert status == 1 and "router db upgrade" in output

    assert json.loads(cli("db", "upgrade", "--json")[1]) == {"before": FIRST, "after": "9000"}

    assert inspect(sql).has_table("later")
    assert bank.tools.call_api("quotes/quote", {"symbol": "AAPL"}).status == 200
    assert cli("db", "upgrade")[:2] == (0, "The database has schema 9000 already.\n")


def test_failed_upgrade_changes_nothing(cli, sql, later_release):
    later_release.write_text(MIGRATION + '    op.execute("SELECT * FROM absent")\n')

    assert cli("db", "upgrade")[0] == 1
    assert not inspect(sql).has_table("later")
    assert sql.exec_driver_sql("SELECT version_num FROM alembic_version").scalar() == FIRST


@pytest.mark.parametrize(("version", "words"), [("9999", "Install the release"), ("0000", "another program")])
def test_newer_or_unknown_schema_is_not_upgraded(bank, cli, sql, version, words):
    bank.open()
    sql.exec_driver_sql(f"UPDATE alembic_version SET version_num = '{version}'")

    status, _, errors = cli("db", "upgrade")

    assert status == 1 and words in errors
