"""What tokens stand for, on each database."""

from concurrent.futures import ThreadPoolExecutor

from router import Caller, RouterError
from router.model.runs import directed_by_a_model
from tests.support.bank import QUOTE
from tests.support.provider import reply


def test_tokens_are_shared_counted_exactly_and_removed_when_expired(bank, sql):
    bank.configure("[privacy]\nmatch_words = 3")
    bank.add("bank", QUOTE, personal={"name": "Name"}).answers(reply({"name": "John Smith"}))
    toolboxes = [bank.open().toolbox(Caller(agent="a")) for _ in range(2)]

    def read():
        with directed_by_a_model("chat"):
            return toolboxes[0].call_api("bank/quote", {"symbol": "A"}).data["name"]

    def guess(number):
        try:
            return toolboxes[number % 2].matches([token], f"word{number}")
        except RouterError as error:
            return error.code

    token = read()
    assert toolboxes[1].unmask(token) == "John Smith"
    assert b"John" not in sql.exec_driver_sql("SELECT content FROM tokens").scalar_one()
    with ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(guess, range(8)))
    assert (outcomes.count([]), outcomes.count("over_budget")) == (3, 5)
    bank.clock.advance(days=2)
    read()
    assert sql.exec_driver_sql("SELECT count(*) FROM tokens").scalar_one() == 1
