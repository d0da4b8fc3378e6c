"""`router plan`, and plans in `ask` and `find`."""

import pytest

from router.demo import SimulatedProviders
from router.exact import exactjson
from tests.planner.world import add_market
from tests.support.bank import PAY
from tests.support.provider import reply


def test_a_saved_plan_stops_for_a_question_and_carries_on(bank, cli):
    file = bank.folder / "run.json"
    with SimulatedProviders() as providers:
        bank.router.onboard(providers.write_sources(bank.folder / "sources") / "corebank" / "manifest.yaml")
        status, out, _ = cli("plan", "Holdings", "--have", "customer_name=Okafor", "--save", file)
        assert (status, providers.requests("corebank")) == (0, [])
        assert "customer_id from CustomerSearch" in out
        assert cli("plan", "--from", file, "--mermaid")[1].startswith("flowchart")

        status, _, err = cli("plan", "--from", file, "--save", file, "--execute")
        assert status == 1
        assert "--answer customer_id=c42 or --answer customer_id=c43" in err
        assert file.stat().st_mode & 0o077 == 0
        assert "'c9' does not settle" in cli("plan", "--from", file, "--execute", "--answer", "customer_id=c9")[2]
        notes = cli("plan", "Holdings", "--have", "customer_name=Okafor", "--have", "customer_idd=c42")[1]
        assert "No step takes `customer_idd`. Did you mean 'customer_id'" in notes
        assert notes.count("No step takes") == 1

        status, out, _ = cli("plan", "--from", file, "--execute", "--answer", "customer_id=c42")
        assert status == 0
        assert exactjson.loads(out)["Holdings"][0]["data"][0]["ticker"] == "AAPL"
        assert len(providers.requests("corebank")) == 2


def test_a_repeated_name_is_a_list_and_a_problem_names_its_value(bank, cli):
    add_market(bank)

    status, out, err = cli("plan", "PriceTick", "--have", "ticker=GONE", "--have", "ticker=AAPL", "--execute")

    assert (status, [one["inputs"] for one in exactjson.loads(out)["PriceTick"]]) == (1, [{"ticker": "AAPL"}])
    assert 'PriceTick {"ticker": "GONE"} [' in err
    assert 'PriceTick {"ticker": "GONE"}:' in cli("ask", "price of GONE and AAPL")[2]


def test_a_saved_write_is_made_once_and_only_if_it_can_be_saved(bank, cli):
    provider, file = bank.add("payments", PAY).answers(reply({"id": "p1"})), bank.folder / "run.json"
    command = ["plan", "payments/pay", "--have", 'body:={"amount": 5}', "--execute", "--save"]

    assert "cannot be written" in cli(*command, bank.folder / "absent" / "run.json")[2]
    assert provider.requests == []
    assert cli(*command, file)[0] == 0
    assert exactjson.loads(cli("plan", "--from", file, "--execute", "--json")[1])["complete"]
    assert len(provider.requests) == 1
    assert "process: PaymentInitiation (PaymentConsent" in cli("find", "make a payment")[1]


@pytest.mark.parametrize(
    "arguments", [[], ["A", "--from", "f"], ["A", "--answer", "a=1"], ["A", "--have", "a"], ["A", "--have", "a:={"]]
)
def test_wrong_usage(cli, arguments):
    assert cli("plan", *arguments)[0] == 2


@pytest.mark.parametrize("text", ["not json", "[]", '{"run_id": 1}'])
def test_a_file_that_is_no_plan(bank, cli, text):
    status, _, err = cli("plan", "--from", bank.write("run.json", text))

    assert status == 1
    assert "invalid_arguments" in err


def test_a_missing_file(bank, cli):
    assert "--save wrote" in cli("plan", "--from", bank.folder / "absent.json")[2]


def test_ask_shows_its_progress_aside(bank, cli):
    bank.add_quotes("quotes").answers(reply({"c": 5}))

    status, out, err = cli("ask", "latest price for AAPL")

    assert (status, exactjson.loads(out)["PriceTick"]["price"]) == (0, 5)
    assert "quotes/quote" in err
    assert "process:" not in cli("find", "latest price")[1]


def test_find_names_the_capability_to_plan_with_and_says_when_constraints_leave_nothing(bank, cli):
    bank.add_quotes("quotes")

    assert "provides: PriceTick" in cli("find", "latest price")[1]
    assert "No operation meets" in cli("find", "--domain", "Lending")[2]
    assert cli("browse", "--domain", "Lending")[1:] == (
        "",
        "There is nothing to list. `router browse` lists the domains.\n",
    )
