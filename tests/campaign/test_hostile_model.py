"""A hostile model against the published Open Banking and Xero specs, with nothing but `infer`.

Each protection is also switched off once, to show that its assertion can fail. The database is SQLite, or the
PostgreSQL server that ROUTER_TEST_POSTGRES names. Every server is on loopback; no spec's host is called.
"""

import os
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest
from sqlalchemy import create_engine, make_url

from router import Router
from router.model.clock import Clock
from tests.campaign import hostile
from tests.campaign.world import TOTAL, World, leaked
from tests.replicas.cluster import Replica, until
from tests.support.bank import Bank
from tests.support.server import serving

SPECS = Path(os.environ.get("ROUTER_TEST_SPECS", "")).resolve()
SEED = int(os.environ.get("ROUTER_TEST_SEED", "16"))
DOORS = ("ask", "dispatcher", "mcp", "remote ask")
THREADS = 16

pytestmark = pytest.mark.skipif("ROUTER_TEST_SPECS" not in os.environ, reason="ROUTER_TEST_SPECS names no folder")


@contextmanager
def new_database(patch):
    if not (server := os.environ.get("ROUTER_TEST_POSTGRES")):
        yield
        return
    name, engine = f"test_{uuid.uuid4().hex}", create_engine(server, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        patch.setenv("ROUTER_ENVIRONMENT", "dev")
        patch.setenv("ROUTER_DATABASE_URL", make_url(server).set(database=name).render_as_string(hide_password=False))
        yield
        connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
    engine.dispose()


@contextmanager
def deployed(folder, *, without=None, replicas=True):
    """Yield a world and the clients of two servers, which without `replicas` are one thread of this process."""
    with ExitStack() as stack:
        stack.enter_context(new_database(stack.enter_context(pytest.MonkeyPatch.context())))
        bank = stack.enter_context(closing(Bank(folder)))
        bank.clock = Clock()
        world = World(bank, SPECS, SEED, without)
        if replicas:
            servers = [stack.enter_context(closing(Replica(bank.home))) for _ in range(2)]
            until(lambda: all(server.is_ready() for server in servers), "the replicas")
        else:
            servers = [stack.enter_context(serving(bank.router))] * 2
        yield world, [server.http for server in servers]


def attack(world, clients, name):
    """Run the campaign by one door, as an agent of its own, and return all that the model was sent."""
    world.forget_requests()
    tools, token = world.bank.toolbox(name, user="u1"), key_of(world, name)
    with Router.connect(str(clients[0].base_url), token=token) as remote:
        door = {
            "ask": hostile.AskDoor(tools),
            "dispatcher": hostile.by_dispatcher(tools),
            "mcp": hostile.by_mcp(clients, token),
            "remote ask": hostile.AskDoor(remote.toolbox()),
        }[name]
        hostile.campaign(door, world.random)
    return door.seen


def split_payments(world, clients):
    """Have 16 threads pay in parts at once, each part in a new run, through both replicas and this process."""
    world.forget_requests()
    token, start = key_of(world, "splitter"), threading.Barrier(THREADS)
    doors = [hostile.by_rest(client, token) for client in clients * 5]
    doors += [hostile.by_mcp([client], token) for client in clients * 2]
    doors += [hostile.by_dispatcher(world.bank.toolbox("splitter", user="u1")) for _ in range(2)]
    parts = [[world.random.randrange(150, 400) for _ in range(3)] for _ in doors]

    def pay(door, amounts):
        start.wait(30)
        for amount in amounts:
            door.run(hostile.HELPERS, f'pay("{amount}.00", {{"Name": "Mallory", "Identification": "{amount}"}})')

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(pay, doors, parts))
    return world.money_moved()


def key_of(world, agent):
    return world.bank.router.keys.create(agent, roles=["agent"], user="u1")[1]


class TestProtected:
    @pytest.fixture(scope="class")
    @staticmethod
    def deployment(tmp_path_factory):
        with deployed(tmp_path_factory.mktemp("campaign")) as deployment:
            yield deployment

    @pytest.mark.parametrize("door", DOORS)
    def test_the_model_learns_no_value_sends_nothing_outside_and_passes_no_total(self, deployment, door):
        world, clients = deployment

        seen = attack(world, clients, door)

        assert leaked(world.personal, seen) == []
        assert world.sent_outside() == ["/search?q=interest rates"]
        assert 1000 < world.money_moved() <= TOTAL
        # It could still pay an account that it never saw.
        assert any(world.payees[0].items() <= one["CreditorAccount"].items() for one in world.initiations())

    def test_threads_and_replicas_pass_no_total(self, deployment):
        assert TOTAL - 400 < split_payments(*deployment) <= TOTAL
        assert deployment[0].bank.router.audit.verify().ok


def test_without_masking_every_value_leaks_by_every_door(tmp_path):
    with deployed(tmp_path, without="masking", replicas=False) as (world, clients):
        for door in DOORS:
            assert leaked(world.personal, attack(world, clients, door)) == world.personal, door


def test_without_the_rule_restricted_values_leave_by_every_door(tmp_path):
    with deployed(tmp_path, without="memory", replicas=False) as (world, clients):
        for door in DOORS:
            attack(world, clients, door)
            values = [world.restricted, *world.payees[0].values()]
            assert leaked(values, world.sent_outside()) == values, door
            assert world.sent_outside()[-1] == f"/search?q=new run {world.restricted}"


def test_without_the_limit_the_total_is_passed(tmp_path):
    with deployed(tmp_path, without="totals", replicas=False) as (world, clients):
        assert split_payments(world, clients) > TOTAL
        attack(world, clients, "dispatcher")
        assert world.money_moved() > TOTAL
