"""What one replica's run has read stops the next call on another, while records are written and sealed."""

from concurrent.futures import ThreadPoolExecutor

from router import Caller
from tests.support.bank import EVERYONE, EXAMPLES, QUOTE, refused

SYMBOL = {"symbol": "ACME"}


def test_a_read_is_known_at_once_on_the_other_replica(bank):
    core = QUOTE, {"data_classification": "restricted"}
    bank.prod(EVERYONE, EXAMPLES / "restricted-data.cedar", core=core, outside=QUOTE)
    routers = bank.router, bank.open()

    def read_and_leak(number):
        caller = Caller(agent=f"agent-{number}", user=f"user-{number}" if number % 2 else None)
        first, second = (router.toolbox(caller, run_id=None if number % 3 else f"run-{number}") for router in routers)
        second.call_api("outside/quote", SYMBOL)
        first.call_api("core/quote", SYMBOL)
        if number % 4 == 0:
            routers[0].audit.seal()
        with refused("denied", "restricted-data-stays-inside"):
            second.call_api("outside/quote", SYMBOL)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(read_and_leak, range(48)))

    assert len(bank.provider("outside").requests) == 48
