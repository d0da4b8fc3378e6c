"""A database of a test's own, on the server that ROUTER_TEST_POSTGRES names."""

import uuid
from contextlib import contextmanager

from sqlalchemy import create_engine, make_url


@contextmanager
def new_database(server):
    name, engine = f"test_{uuid.uuid4().hex}", create_engine(server, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        yield make_url(server).set(database=name).render_as_string(hide_password=False)
        connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
    engine.dispose()
