"""These tests run only where ROUTER_TEST_POSTGRES_BIN names the folder of PostgreSQL's programs."""

import os
import uuid

import pytest

from tests.replicas.cluster import running_postgres

PROGRAMS = os.environ.get("ROUTER_TEST_POSTGRES_BIN")
collect_ignore_glob = [] if PROGRAMS else ["test_*.py"]


@pytest.fixture(scope="session")
def postgres():
    with running_postgres(PROGRAMS) as server:
        yield server


@pytest.fixture(autouse=True)
def database_url(postgres, monkeypatch):
    url = postgres.create(f"test_{uuid.uuid4().hex}")
    monkeypatch.setenv("ROUTER_ENVIRONMENT", "prod")
    monkeypatch.setenv("ROUTER_DATABASE_URL", url)
    return url
