"""A model cannot learn a value by storing its token at a provider and reading it back in another run."""

import json

from router import Caller
from router.adapters import Dispatcher
from tests.support.bank import PAY, operation
from tests.support.provider import reply


def test_a_sent_value_is_masked_in_the_next_run_and_its_old_token_is_refused(bank):
    paths = PAY | {"/last": {"get": operation("last")}}
    provider = bank.add("bank", paths, personal={"name": "Name"})
    provider.answers(reply({"name": "Ann Archer"}), reply(), reply({"reference": "Ann Archer"}))
    first, second = (Dispatcher(bank.router.toolbox(Caller(agent="advisor"), run_id=run)) for run in ("one", "two"))
    token = json.loads(first.call("call_api", {"name": "bank/last"}).text)["data"]["name"]
    payment = {"name": "bank/pay", "arguments": {"body": {"reference": token}}}
    assert not first.call("call_api", payment).failed

    reference = json.loads(second.call("call_api", {"name": "bank/last"}).text)["data"]["reference"]

    assert reference.startswith("[Name:") and reference != token
    assert "not from this run" in second.call("call_api", payment).text
