"""A forked child has its own connections to the database and to providers."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial

from router.runtime import forks
from router.store.database import Database
from tests.support.bank import PAY, QUOTE, refused
from tests.support.forking import event, forked, in_child
from tests.support.provider import reply

ON_POSTGRES = bool(os.environ.get("ROUTER_TEST_POSTGRES"))


def echo(handler):
    reply(handler.received.query)(handler)


def quotes(tools, prefix, count=10):
    return [tools.call_api("quotes/quote", {"symbol": f"{prefix}{n}"}).data["symbol"] for n in range(count)]


def test_each_child_of_a_busy_parent_gets_its_own_replies_and_records_them(bank):
    provider = bank.add("quotes", QUOTE).answers(echo)
    tools, stop = bank.tools, threading.Event()

    def keep_calling():
        while not stop.is_set():
            assert quotes(tools, "parent", 1) == ["parent0"]

    quotes(tools, "warm", 1)
    with ThreadPoolExecutor(3) as pool, ExitStack() as stack:
        stack.callback(stop.set)
        callers = [pool.submit(keep_calling) for _ in range(3)]
        results = {name: stack.enter_context(forked(partial(quotes, tools, name))) for name in "abcd"}
        replies = {name: result() for name, result in results.items()}

    assert replies == {name: [f"{name}{n}" for n in range(10)] for name in "abcd"}
    assert [caller.exception() for caller in callers] == [None] * 3
    assert len(bank.records(kind="intent")) == len(bank.records(kind="outcome")) == len(provider.requests)
    assert bank.router.audit.verify().ok


def test_a_childs_records_outlast_the_parents_router(bank):
    provider = bank.add("bank", PAY)
    tools, started, closed = bank.tools, event(), event()

    def pay():
        tools.call_api("bank/pay", {"body": {}})
        started.set()
        closed.wait(30)
        for _ in range(5):
            tools.call_api("bank/pay", {"body": {}})

    with forked(pay) as result:
        assert started.wait(30)
        bank.restart()
        closed.set()
        result()

    assert len(bank.records(kind="intent")) == len(provider.requests) == 6


def test_a_child_that_closes_the_router_leaves_the_parents_open(bank):
    bank.add("quotes", QUOTE).answers(echo)
    quotes(bank.tools, "before", 1)

    in_child(bank.router.close)

    assert quotes(bank.tools, "after", 1) == ["after0"]


def test_a_grandchild_works_too(bank):
    bank.add("quotes", QUOTE).answers(echo)
    tools = bank.tools

    assert in_child(lambda: quotes(tools, "child", 1) + in_child(lambda: quotes(tools, "grandchild", 1))) == [
        "child0",
        "grandchild0",
    ]


def test_a_fork_during_another_threads_transaction_harms_neither_side(database_url):
    with closing(Database(database_url)) as database, ThreadPoolExecutor(1) as pool:
        database.commit(lambda connection: connection.exec_driver_sql("CREATE TABLE t (n INTEGER)").close())
        begun = threading.Event()

        def insert(number, pause_s=0):
            with database.write() as connection:
                connection.exec_driver_sql(f"INSERT INTO t VALUES ({number})")
                begun.set()
                time.sleep(pause_s)

        slow = pool.submit(insert, 1, 0.4)
        assert begun.wait(30)
        in_child(lambda: insert(2))
        slow.result()

        with database.read() as connection:
            assert sorted(connection.exec_driver_sql("SELECT n FROM t").scalars()) == [1, 2]


def test_a_child_neither_keeps_nor_frees_its_parents_exclusive_lock(database_url):
    def is_free():
        with database.exclusive("sync") as mine:
            return mine

    with closing(Database(database_url)) as database, ExitStack() as children:
        with database.exclusive("sync"):
            assert not in_child(is_free)
            children.enter_context(forked(lambda: time.sleep(60)))
            assert not is_free()

        assert is_free()


if not ON_POSTGRES:

    def test_a_child_forked_during_an_endless_read_sends_nothing(bank, monkeypatch):
        provider, tools = bank.add("bank", PAY), bank.tools
        monkeypatch.setattr(forks, "LONGEST_WAIT_S", 0)
        reading, done = threading.Event(), threading.Event()

        def read():
            with bank.router._services.database.snapshot():
                reading.set()
                done.wait(30)

        def pay():
            with refused("store_unavailable", "forked"):
                tools.call_api("bank/pay", {"body": {}})

        with ThreadPoolExecutor(1) as pool, ExitStack() as stack:
            stack.callback(done.set)
            pool.submit(read)
            assert reading.wait(30)
            in_child(pay)

        assert provider.requests == []
        assert tools.call_api("bank/pay", {"body": {}}).data == {}
