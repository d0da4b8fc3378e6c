"""Search, the graph, the sealer, credentials and the remote client in a forked child."""

import os
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager
from functools import partial

import pytest

from router import Router
from router.catalog.versions import Entry
from router.meaning import words
from tests.support.bank import QUOTE, operation
from tests.support.forking import forked, in_child
from tests.support.provider import reply
from tests.support.server import eventually, serving
from tests.support.vault import running_vault

pytestmark = pytest.mark.slow

ZOO = {"/giraffes": {"get": operation("giraffes", summary="Giraffe sightings")}}
COUNT = "SELECT (COUNT(*) AS ?n) { ?s ?p ?o }"


@contextmanager
def held_by_another_thread(*locks):
    held, done = threading.Event(), threading.Event()

    def hold():
        with ExitStack() as stack:
            for lock in locks:
                stack.enter_context(lock)
            held.set()
            done.wait(60)

    thread = threading.Thread(target=hold)
    thread.start()
    try:
        assert held.wait(30)
        yield
    finally:
        done.set()
        thread.join()


def test_a_child_works_whatever_locks_the_parents_threads_held(bank):
    bank.add("quotes", QUOTE)
    router, tools, services = bank.router, bank.tools, bank.router._services
    locks = [
        words._STEMMING,
        services._lock,
        services.index._lock,
        services.health._lock,
        services.query_workers._lock,
        services.catalog.versions._loading,
        services.transport._pools._lock,
        *(member.lock for member in vars(Entry).values() if hasattr(member, "lock")),
    ]

    def work():
        tools.call_api("quotes/quote", {"symbol": "A"})
        return tools.find("latest price of zymurgies").candidates[0].operation.id, router.sparql("ASK {}").rows

    with held_by_another_thread(*locks):
        assert in_child(work) == ("quotes/quote", ({"answer": True},))


def test_a_child_publishes_searches_and_builds_graphs_beside_its_parent(bank):
    bank.add("quotes", QUOTE)
    router, tools, zoo = bank.router, bank.tools, bank.source("zoo", ZOO)
    before = router.sparql(COUNT).rows[0]["n"]

    def work():
        router.onboard(zoo)
        seen = tools.find("giraffe").candidates[0].operation.id, router.sparql(COUNT).rows[0]["n"], len(router.graph())
        router.close()
        return seen

    found, counted, exported = in_child(work)

    assert (found, counted) == ("zoo/giraffes", exported)
    assert router.sparql(COUNT).rows[0]["n"] == counted > before
    assert router.sparql(COUNT, at=1).rows[0]["n"] == before


def test_an_audit_log_taken_before_the_fork_seals_in_the_child(bank):
    bank.add("quotes", QUOTE)
    audit, tools = bank.router.audit, bank.tools
    tools.call_api("quotes/quote", {"symbol": "A"})

    def work():
        tools.call_api("quotes/quote", {"symbol": "B"})
        eventually(lambda: not audit.verify().unsealed)
        return [thread.name for thread in threading.enumerate()]

    assert "router-audit-sealer" in in_child(work)


def test_children_of_a_remote_client_get_their_own_replies(bank):
    bank.add("quotes", QUOTE).answers(lambda handler: reply(handler.received.query)(handler))
    with serving(bank.router) as served, Router.connect(served.url, served.token("agent")) as remote:
        tools = remote.toolbox()

        def quotes(symbol):
            return {tools.call_api("quotes/quote", {"symbol": symbol}).data["symbol"] for _ in range(5)}

        assert quotes("parent") == {"parent"}
        with forked(partial(quotes, "a")) as first, forked(partial(quotes, "b")) as second:
            assert (quotes("parent"), first(), second()) == ({"parent"}, {"a"}, {"b"})


EXITING = """
import os, sys
from router import Router
with Router.open(sys.argv[1]) as router:
    router.graph()
    if not os.fork():
        router.graph()
        sys.exit(7)
    print(os.waitstatus_to_exitcode(os.wait()[1]))
"""


def test_a_child_exits_with_its_own_status_after_the_parent_read_the_graph(bank):
    bank.add("quotes", QUOTE)

    assert subprocess.check_output([sys.executable, "-c", EXITING, bank.home], text=True, timeout=60) == "7\n"


if os.environ.get("ROUTER_TEST_MODEL"):

    def test_a_child_ranks_with_the_real_model(bank, monkeypatch):
        monkeypatch.setenv("ROUTER_SEARCH_MODEL", os.environ["ROUTER_TEST_MODEL"])
        bank.add("zoo", ZOO)
        tools = bank.tools

        def find():
            selection = tools.find("tall African animal")
            return selection.ranker, [(one.operation.id, one.score) for one in selection.candidates]

        expected = find()
        assert expected[0].startswith("hybrid")
        assert in_child(find) == expected


if os.environ.get("ROUTER_TEST_VAULT"):

    @pytest.fixture
    def vault(tmp_path):
        with running_vault(tmp_path) as running:
            yield running

    def test_a_child_renews_its_vault_token_itself(bank, vault, monkeypatch):
        token = vault.post("auth/token/create", ttl="1h", renewable=True)["auth"]["client_token"]
        monkeypatch.setenv("VAULT_TOKEN", token)
        vault.put("apis/quotes", key="secret")
        bank.configure(f'[vault]\naddress = "{vault.address}"')
        provider = bank.add("quotes", QUOTE, credential="vault:secret/apis/quotes#key", auth="header:X-Key")
        tools = bank.tools

        def work():
            tools.call_api("quotes/quote", {"symbol": "A"})
            return [thread.name for thread in threading.enumerate()]

        assert "vault-renewal" in work()
        assert "vault-renewal" in in_child(work)
        assert [request.headers["X-Key"] for request in provider.requests] == ["secret", "secret"]
