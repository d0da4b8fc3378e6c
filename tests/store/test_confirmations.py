"""A confirmation that two replicas decide at once, on each database."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from router import Caller, RouterError
from tests.support.bank import PAY
from tests.support.models import ScriptedModel


@pytest.mark.slow
@pytest.mark.parametrize("rival", ["confirm", "reject"])
def test_one_verdict_stands_and_the_write_is_sent_at_most_once(bank, rival):
    payee = bank.add("pay", PAY)
    model = ScriptedModel("call_api('pay/pay', {'body': {'amount': 50}})")
    waiting = bank.tools.ask("Pay.", model=model, writes="confirm").confirmation
    other = bank.open().toolbox(Caller(agent="advisor"))

    with ThreadPoolExecutor(2) as pool:
        tries = [pool.submit(verdict, waiting.id) for verdict in (bank.tools.confirm, getattr(other, rival))]

    errors = [error for attempt in tries if (error := attempt.exception())]
    assert [isinstance(error, RouterError) and error.code for error in errors] == ["denied"] * (rival == "reject")
    (verdict,) = [record.outcome for record in bank.records(kind="confirmation") if record.outcome != "denied"]
    assert len(payee.requests) == (verdict == "confirmed")
