"""These tests run on SQLite, or on the PostgreSQL server that ROUTER_TEST_POSTGRES names."""

import os
import uuid

import pytest
from sqlalchemy import create_engine, make_url


@pytest.fixture(autouse=True)
def database_url(tmp_path, monkeypatch):
    monkeypatch.setenv("ROUTER_ENVIRONMENT", "dev")
    if not (server := os.environ.get("ROUTER_TEST_POSTGRES")):
        monkeypatch.setenv("ROUTER_DATABASE_URL", f"sqlite:///{tmp_path}/elsewhere.db")
        yield os.environ["ROUTER_DATABASE_URL"]
        return
    name, engine = f"test_{uuid.uuid4().hex}", create_engine(server, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        url = make_url(server).set(database=name).render_as_string(hide_password=False)
        monkeypatch.setenv("ROUTER_DATABASE_URL", url)
        yield url
        connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
    engine.dispose()


@pytest.fixture
def sql(database_url):
    """A connection of the test's own, in which each statement commits."""
    engine = create_engine(database_url, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        yield connection
    engine.dispose()
