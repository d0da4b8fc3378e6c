"""Free SPARQL is bounded, and opens no connection whatever its text."""

import socket
import sys
from contextlib import closing

import pytest
from pyoxigraph import Store

from router.config.settings import GraphSettings
from router.graph.sparql import QueryWorkers
from tests.support.bank import refused

DIGITS = " ".join(f"VALUES ?{name} {{ 0 1 2 3 4 5 6 7 8 9 }}" for name in "abcdefghijkl")
DOUBLING = " ".join(f"BIND(CONCAT(?v{n}, ?v{n}) AS ?v{n + 1})" for n in range(29))


@pytest.mark.parametrize("seccomp", [True, False])
def test_without_vetting_a_query_still_opens_no_connection(tmp_path, seccomp):
    Store(str(tmp_path)).flush()
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        closing(QueryWorkers(GraphSettings(timeout_s=2), seccomp=seccomp)) as workers,
    ):
        query = f"SELECT * {{ # comment\rSERVICE <http://127.0.0.1:{server.getsockname()[1]}/> {{ ?s ?p ?o }}\n}}"

        header, _ = workers.ask(tmp_path, query, rows=1)

        assert header["error"] == "failed"
        assert workers.ask(tmp_path, "ASK {}", rows=1)[0]["answer"]
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("setting", "query", "limit"),
    [
        ("timeout_s = 0.3", f"SELECT (COUNT(*) AS ?n) {{ {DIGITS} }}", "time"),
        pytest.param(
            "memory_mb = 128",
            f'SELECT (STRLEN(?v29) AS ?n) {{ BIND("x" AS ?v0) {DOUBLING} }}',
            "memory",
            marks=pytest.mark.skipif(sys.platform == "darwin", reason="macOS has no memory limit"),
        ),
        ("max_result_bytes = 1000", f"SELECT * {{ {DIGITS} }}", "size"),
    ],
    ids=["time", "memory", "size"],
)
def test_query_is_stopped_at_a_limit_and_the_next_one_runs(bank, setting, query, limit):
    bank.configure(f"[graph]\n{setting}")

    with refused("query_limit") as caught:
        bank.router.sparql_serialized(query)

    assert caught.value.limit == limit
    assert bank.router.sparql("ASK {}").rows == ({"answer": True},)
