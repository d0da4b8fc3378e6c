"""These tests run on SQLite, or on the PostgreSQL server that ROUTER_TEST_POSTGRES names."""

import os

import pytest
from sqlalchemy import create_engine

from tests.support.postgres import new_database


@pytest.fixture(autouse=True)
def database_url(tmp_path, monkeypatch):
    monkeypatch.setenv("ROUTER_ENVIRONMENT", "dev")
    if not (server := os.environ.get("ROUTER_TEST_POSTGRES")):
        monkeypatch.setenv("ROUTER_DATABASE_URL", f"sqlite:///{tmp_path}/elsewhere.db")
        yield os.environ["ROUTER_DATABASE_URL"]
        return
    with new_database(server) as url:
        monkeypatch.setenv("ROUTER_DATABASE_URL", url)
        yield url


@pytest.fixture
def sql(database_url):
    """A connection of the test's own, in which each statement commits."""
    engine = create_engine(database_url, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        yield connection
    engine.dispose()
