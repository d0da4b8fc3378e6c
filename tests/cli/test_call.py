"""The options of `router call`."""

import json

from tests.support.bank import PAY, QUOTE
from tests.support.provider import reply

TICK = ("call", "PriceTick", "--args", '{"ticker": "A"}')
PAYMENT = ("call", "payments/pay", "--args", '{"body": {"amount": 1.10}}')


def test_choice_of_provider(bank, cli):
    bank.add_quotes("thrifty", cost_per_request="0 USD", license="free").answers(reply({"c": 1}))
    config = {"cost_per_request": "1 USD", "typical_latency_ms": 5000, "data_delay": "0", "license": "paid"}
    bank.add_quotes("swift", **config).answers(reply({"c": 2}))

    for option in (("--prefer", "fastest"), ("--max-latency-ms", 6000), ("--max-data-delay", "1 minute")):
        assert cli(*TICK, "--select", "price", *option)[:2] == (0, "2\n")
    status, _, errors = cli(*TICK, "--license", "paid", "--max-cost", "0.5 USD")
    assert (status, "its licence, free" in errors, "its cost, 1 USD" in errors) == (1, True, True)
    assert "choice 1 of 2, cheapest first" in cli(*TICK)[2]
    assert cli(*TICK, "--prefer", "best")[0] == 2


def test_dry_run_then_one_payment_for_two_commands(bank, cli):
    provider = bank.add("payments", PAY)

    status, output, errors = cli(*PAYMENT, "--dry-run")
    assert (status, "Nothing was sent" in errors) == (0, True)
    assert output.startswith(f"POST {provider.origin}/payments\n") and "1.10" in output
    assert json.loads(cli(*PAYMENT, "--dry-run", "--json")[1])["method"] == "POST"

    repeated = [json.loads(cli(*PAYMENT, "--idempotency-key", "k", "--json")[1])["repeated"] for _ in range(2)]
    assert (repeated, len(provider.requests)) == ([False, True], 1)


def test_pages_left_unread_are_noted_and_a_run_has_its_budget(bank, cli):
    bank.configure('limits = [{per = "run", budgets = "1 USD"}]')
    rule = {"style": "cursor", "argument": "symbol", "items": "items", "next": "next"}
    provider = bank.add("quotes", QUOTE, cost_per_request="1 USD", operations={"quote": {"pagination": rule}})
    provider.answers(reply({"items": [1], "next": "B"}))
    command = ("call", "quotes/quote", "--args", '{"symbol": "A"}', "--max-pages", 1, "--run", "r1")

    assert "note: Stopped after 1 page" in cli(*command)[2]
    status, output, _ = cli(*command, "--json")
    assert (status, json.loads(output)["error"]["code"]) == (1, "over_budget")


def test_a_list_is_continued_with_the_option_that_the_command_prints(bank, cli):
    rule = {"style": "link", "items": "items", "next": "next", "max_pages": 1}
    provider = bank.add("quotes", QUOTE, pagination=rule)
    provider.answers(reply({"items": [1], "next": "/quote?p=2"}), reply({"items": [2]}))
    command = ("call", "quotes/quote", "--args", '{"symbol": "A"}')

    option = cli(*command)[2].partition("next: ")[2].splitlines()[0].split()

    assert json.loads(cli(*command, *option)[1]) == {"items": [2]}
    assert provider.requests[1].target == "/quote?p=2"
