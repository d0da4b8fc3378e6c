"""Plans that are saved as Arazzo, onboarded, and run for someone else."""

import pytest
import yaml

from tests.planner.world import add_market, needs, read, sent, serve, write
from tests.support.bank import refused

pytestmark = pytest.mark.slow


def onboarded(bank, plan):
    text = bank.router.plan_as_arazzo(plan, "saved")
    bank.router.onboard(bank.write("saved.arazzo.yaml", text), name="flows")
    return text


def test_a_saved_payment_takes_inputs_and_pays_each_time_but_never_guesses(bank):
    operations = {"pay": needs("body.to.id", "payees", value="items[].id")}
    provider = bank.add("w", read("payees", "name") | write("pay"), operations=operations)
    serve(provider, payees=lambda query: {"items": [{"id": name} for name in query["name"].split()]})

    text = onboarded(bank, bank.tools.plan(["w/pay"], {"name": "Okafor", "body": {"amount": 4711}}))
    for _ in range(2):
        assert bank.tools.call_api("flows/saved", {"name": "Ng", "body": {"amount": 2}}).data == {"pay": {"id": "x"}}

    assert "Okafor" not in text and "4711" not in text
    inputs = yaml.safe_load(text)["workflows"][0]["inputs"]["properties"]
    assert inputs == {"name": {"type": "string"}, "body": {"type": "object"}}
    assert [one.json for one in provider.requests if one.method == "POST"] == [{"amount": 2, "to": {"id": "Ng"}}] * 2
    for name in ("Ada Ben", " "):
        with refused("upstream_failed", "payees"):
            bank.tools.call_api("flows/saved", {"name": name, "body": {"amount": 2}})
    assert sent(provider).count("pay") == 2


def test_capabilities_become_their_providers_calls(bank, cli):
    provider, file = add_market(bank), bank.folder / "brief.arazzo.yaml"

    assert cli("plan", "PriceTick", "Headlines", "--have", "company_name=Initech", "--arazzo", file)[0] == 0
    bank.router.onboard(file, name="flows")
    data = bank.tools.call_api("flows/brief", {"company_name": "Apple"}).data

    assert "Initech" not in file.read_text()
    assert (data["PriceTick"]["price"], data["Headlines"]) == ("187.10", [{"title": "Up"}])
    assert [request.query["q"] for request in provider.requests] == ["Apple", "AAPL", "AAPL"]


def test_the_file_names_an_argument_whose_case_it_cannot_change(bank):
    provides = {"PriceTick": {"arguments": {"q": "z:{ticker|lower}"}, "result": {"price": "price"}}}
    bank.add("w", read("quote", "q"), operations={"quote": {"provides": provides}})

    text = onboarded(bank, bank.tools.plan(["PriceTick"], {"ticker": "AAPL"}))

    assert text.startswith("# Check 'q' of PriceTick: the plan sends it in lower case")
    assert "#" not in bank.router.plan_as_arazzo(bank.tools.plan(["w/quote"], {"q": "a"}), "plain").partition("\n")[0]


def test_a_plan_that_calls_a_workflow_can_be_run_and_saved(bank):
    serve(bank.add("w", read("one", "id")))
    onboarded(bank, bank.tools.plan(["w/one"], {"id": "a"}))
    plan = bank.tools.plan(["flows/saved"], {"id": "b"})

    assert bank.tools.execute(plan).results["flows/saved"][0].data == {"one": {"id": "x"}}
    bank.router.onboard(bank.write("outer.arazzo.yaml", bank.router.plan_as_arazzo(plan, "outer")), name="more")
    assert bank.tools.call_api("more/outer", {"id": "c"}).data == {"saved": {"one": {"id": "x"}}}


def test_what_arazzo_cannot_say_is_refused(bank):
    operations = {"each": needs("id", "list", value="items[].id"), "open": needs("id", "list", value="max(ids)")}
    bank.add("w", read("list") | read("each", "id") | read("open", "id"), operations=operations)

    for want, cause in (("w/each", "no such loop"), ("w/open", "cannot select `id`")):
        with refused("no_plan", cause):
            bank.router.plan_as_arazzo(bank.tools.plan([want]), "saved")
    with refused("invalid_arguments", "letters"):
        bank.router.plan_as_arazzo(bank.tools.plan(["w/list"]), "a b")
