"""An identifier belongs to the system that issued it."""

import json

import pytest

from router import Caller, Router
from router.adapters import Dispatcher
from router.types import Execution, Plan
from tests.support.bank import EVERYONE, operation, parameter, refused
from tests.support.provider import hang, reply
from tests.support.server import serving

PATHS = {
    "/accounts": {"get": operation("accounts")},
    "/accounts/{id}": {"get": operation("balance", parameter("id", "path"))},
    "/payments": {"post": operation("pay", body=True)},
    "/payments/{id}": {"get": operation("status", parameter("id", "path"))},
}
MAPPINGS = {
    "accounts": {"AccountList": {"each": "accounts", "result": {"account_id": "id", "currency": "'GBP'"}}},
    "balance": {
        "AccountBalance": {"arguments": {"id": "{account_id}"}, "result": {"balance": "sum", "currency": "'GBP'"}}
    },
    "pay": {"DomesticPayment": {"arguments": {"body": {"sum": "{amount}"}}, "result": {"payment_id": "id"}}},
    "status": {"PaymentStatus": {"arguments": {"id": "{payment_id}"}, "result": {"status": "status"}}},
}
PAYMENT = {"amount": "10", "currency": "GBP", "payee_name": "Ada", "payee_account": "GB33BUKB20201555555555"}


def add(bank, name, balances, only=MAPPINGS, **manifest):
    """Onboard a bank that holds these balances, by account id."""

    def answer(handler):
        _, kind, *rest = handler.received.path.split("/")
        if kind == "payments":
            return reply({"id": "p1", "status": f"settled at {name}"})(handler)
        if not rest:
            return reply({"accounts": [{"id": account} for account in balances]})(handler)
        return (reply({"sum": balances[rest[0]]}) if rest[0] in balances else reply({}, 404))(handler)

    operations = {one: {"provides": MAPPINGS[one]} for one in only}
    return bank.add(name, PATHS, **{"issuer": name, "operations": operations, **manifest}).answers(answer)


@pytest.fixture
def banks(bank):
    """Two banks that both have an account `1`."""
    return add(bank, "north", {"1": 10, "2": 20}), add(bank, "south", {"1": 300})


def paths(provider):
    return sorted(request.path for request in provider.requests)


def balances(execution):
    found = execution.results["AccountBalance"]
    return {(one.inputs["issuer"], one.inputs["account_id"]): one.data["balance"] for one in found}


@pytest.mark.parametrize(("name", "arguments"), [("AccountBalance", {"account_id": "1"}), ("DomesticPayment", PAYMENT)])
def test_with_several_issuers_the_caller_must_name_one(bank, banks, name, arguments):
    for call in (bank.tools.call_api, bank.tools.dry_run):
        with refused("invalid_arguments", "north, south", "`issuer`") as caught:
            call(name, arguments)
        assert caught.value.issuers == ["north", "south"]
    with refused("no_plan", "north, south", "`issuer`"):
        bank.tools.plan([name], arguments)
    assert [paths(one) for one in banks] == [[], []]

    assert bank.tools.call_api(name, arguments, issuer="south").operation.startswith("south/")
    assert "Issuers: north, south" in bank.tools.describe(name).text


def test_an_id_is_not_sent_to_the_only_bank_that_has_the_capability(bank):
    north = add(bank, "north", {"1": 10})
    add(bank, "south", {"7": 300}, only=["accounts"])

    with refused("invalid_arguments", "Only north", "from south", "`issuer`"):
        bank.tools.call_api("AccountBalance", {"account_id": "7"})
    assert paths(north) == []

    assert bank.tools.call_api("AccountBalance", {"account_id": "1"}, issuer="north").data["balance"] == 10
    assert balances(bank.tools.execute(bank.tools.plan(["AccountBalance"]))) == {("north", "1"): 10}
    assert "/accounts/7" not in paths(north)


def test_every_door_takes_the_issuer(bank, banks, cli):
    call = {"name": "AccountBalance", "arguments": {"account_id": "1"}, "issuer": "south"}

    with serving(bank.router) as served, Router.connect(served.url, served.token("agent")) as remote:
        assert remote.toolbox().call_api(**call).data["balance"] == 300
    assert json.loads(Dispatcher(bank.tools).call("call_api", call).text)["data"]["balance"] == 300
    command = ("call", "AccountBalance", "--args", '{"account_id": "1"}', "--select", "balance")
    assert cli(*command, "--issuer", "south")[:2] == (0, "300\n")
    assert banks[0].requests == []


def test_an_id_does_not_fall_back_to_another_bank_but_does_within_one(bank, banks):
    north, south = banks
    north.answers(reply({}, 503))
    with refused("upstream_failed"):
        bank.tools.call_api("AccountBalance", {"account_id": "1"}, issuer="north")

    add(bank, "replica", {"1": 11}, issuer="north")
    result = bank.tools.call_api("AccountBalance", {"account_id": "1"}, issuer="north", first="south/balance")

    assert (result.data["balance"], south.requests) == (11, [])


def test_mappings_written_by_hand_fall_back_as_ever(bank):
    add(bank, "north", {}, issuer=None), add(bank, "south", {"1": 300}, issuer=None)

    assert bank.tools.call_api("AccountBalance", {"account_id": "1"}).data["balance"] == 300
    assert bank.tools.call_api("AccountList").data == []


def test_prices_fall_back_between_issuers(bank):
    bank.add_quotes("a", issuer="a").answers(reply({}, 503))
    bank.add_quotes("b", issuer="b").answers(reply({"c": 5}))

    assert bank.tools.call_api("PriceTick", {"ticker": "AAPL"}).operation == "b/quote"


@pytest.mark.parametrize(("name", "arguments"), [("AccountBalance", {"account_id": "1"}), ("north/accounts", {})])
def test_an_issuer_that_does_not_serve_the_call_is_refused(bank, banks, name, arguments):
    with refused("invalid_arguments", "`west` does not serve", "north"):
        bank.tools.call_api(name, arguments, issuer="west")


def test_the_only_bank_that_a_caller_can_reach_needs_no_naming(bank, monkeypatch):
    monkeypatch.setenv("TOKEN_c1", "a-long-enough-token")
    for name in ("north", "south"):
        add(bank, name, {"1": 10}, auth="bearer", credential=f"env:TOKEN_{{caller.{name}}}")

    result = bank.toolbox(attributes={"south": "c1"}).call_api("AccountBalance", {"account_id": "1"})

    assert result.operation == "south/balance"
    # A secret that has gone missing must not move a payment to the other bank.
    with refused("invalid_arguments", "north, south"):
        bank.toolbox(attributes={"south": "c1", "north": "gone"}).call_api("DomesticPayment", PAYMENT)


def test_a_key_does_not_give_one_banks_payment_for_anothers(bank, banks):
    bank.tools.call_api("DomesticPayment", PAYMENT, issuer="north", idempotency_key="k")

    with refused("invalid_arguments", "another call"):
        bank.tools.call_api("DomesticPayment", PAYMENT, issuer="south", idempotency_key="k")


def test_accounts_are_gathered_and_the_audit_tells_of_every_bank(bank, banks):
    result = bank.tools.call_api("AccountList", select="[].[issuer, account_id]", idempotency_key="k")

    assert (result.data, result.complete) == ([["north", "1"], ["north", "2"], ["south", "1"]], True)
    assert bank.router.compliance.explain(result.audit_id).result == "north: ok, HTTP 200; south: ok, HTTP 200"
    replay = bank.router.compliance.replay(result.audit_id)
    assert (replay.verdict, replay.today) == ("same", "same")
    assert {check.recorded.result for check in replay.checks} >= {"north/accounts", "south/accounts"}
    assert bank.tools.call_api("AccountList", idempotency_key="k").repeated
    assert [record["issuer"] for record in bank.tools.call_api("AccountList", issuer="south").data] == ["south"]
    assert bank.tools.dry_run("AccountList").operation == "north/accounts"


@pytest.mark.parametrize("failure", [reply({}, 503), hang])
def test_a_bank_that_fails_leaves_the_list_incomplete(bank, banks, failure):
    banks[0].answers(failure)

    result = bank.tools.call_api("AccountList", timeout_s=1)

    assert ([record["issuer"] for record in result.data], result.complete) == (["south"], False)
    assert "The records of north are missing" in result.notes[0]


def test_a_list_that_no_bank_gives_is_an_error(bank, banks):
    for one in banks:
        one.answers(reply({}, 503))

    with refused("upstream_failed", "north: ", "south: ") as caught:
        bank.tools.call_api("AccountList")

    assert len(bank.router.compliance.explain(caught.value.audit_id).call_ids) == 2


def test_a_list_is_whole_without_the_banks_that_are_closed_to_the_caller(bank, banks):
    add(bank, "west", {"9": 9}, auth="bearer", credential="file:tokens/{caller.user}")
    add(bank, "hidden", {"9": 9})
    rules = """@id("north") forbid (principal, action == Action::"call", resource in Api::"north");
    @id("hidden") forbid (principal, action, resource in Api::"hidden");"""
    bank.router.policy.load(bank.write("rules.cedar", EVERYONE + rules))

    result = bank.router.toolbox(Caller(agent="advisor", user="ada")).call_api("AccountList")

    assert ([record["issuer"] for record in result.data], result.complete) == (["south"], True)
    assert result.notes == ("The caller has no credential or no permission for north, west.",)
    assert banks[0].requests == bank.provider("hidden").requests == []


def test_a_plan_sends_each_id_to_its_own_bank(bank, banks):
    plan = Plan.from_json(bank.tools.plan(["AccountBalance"]).to_json())

    execution = bank.tools.execute(plan)

    assert execution.complete
    assert balances(execution) == {("north", "1"): 10, ("north", "2"): 20, ("south", "1"): 300}
    assert paths(banks[1]) == ["/accounts", "/accounts/1"]


def test_a_plan_can_be_held_to_one_issuer(bank, banks):
    for have in ({"issuer": "south"}, {"AccountBalance.issuer": "south"}):
        plan = bank.tools.plan(["AccountBalance"], have)

        assert plan.steps[-1].provider == "south/balance"
        assert balances(bank.tools.execute(plan)) == {("south", "1"): 300}
    assert paths(banks[0]) == ["/accounts"]


def test_a_plan_does_not_offer_an_id_to_the_only_bank_that_gives_balances(bank):
    add(bank, "north", {"1": 10}, only=["accounts"])
    south = add(bank, "south", {"1": 300}, only=["balance"], issuer=None)

    execution = bank.tools.execute(bank.tools.plan(["AccountBalance"]))

    assert south.requests == []
    assert "the same `issuer`" in execution.problems[0].hint


def test_one_bank_may_be_two_apis(bank, banks):
    add(bank, "west-accounts", {"1": 0}, only=["accounts"], issuer="west")
    add(bank, "west-balances", {"1": 7}, only=["balance"], issuer="west")

    assert balances(bank.tools.execute(bank.tools.plan(["AccountBalance"])))["west", "1"] == 7


def test_a_stored_execution_asks_a_failed_bank_again_and_keeps_the_rest(bank, banks):
    banks[0].answers(reply({}, 400))
    first = bank.tools.execute(bank.tools.plan(["AccountBalance"]))
    assert not first.complete and "north are missing" in first.problems[0].message
    add(bank, "north", {"1": 10})

    second = bank.tools.execute(Execution.from_json(first.to_json()))

    assert second.complete and balances(second) == {("north", "1"): 10, ("south", "1"): 300}
    assert paths(banks[1]).count("/accounts/1") == 1


def test_the_issuer_outlasts_an_approval(bank, banks):
    rule = """@id("ask") forbid (principal, action == Action::"call_unattended", resource)
    when { resource.effect == "write" };"""
    bank.router.policy.load(bank.write("rules.cedar", EVERYONE + rule))
    plan = bank.tools.plan(["DomesticPayment", "PaymentStatus"], PAYMENT | {"DomesticPayment.issuer": "south"})
    waiting = bank.tools.execute(plan)
    bank.router.approvals.approve(waiting.problems[0].approval_id, actor="officer")

    done = bank.tools.execute(Execution.from_json(waiting.to_json()))

    assert done.results["PaymentStatus"][0].data["status"] == "settled at south"
    assert banks[0].requests == []


def test_a_write_asks_which_bank_when_two_have_the_id(bank):
    ontology = """@prefix r: <urn:kg-api-router:core#> . @prefix fin: <urn:kg-api-router:finance#> .
    fin:Freeze a r:Capability ; r:domain fin:Accounts ; <http://www.w3.org/2004/02/skos/core#prefLabel> "freeze" ;
        r:input [ r:name "account_id" ; r:inputType fin:AccountId ; r:required true ] ; r:field [ r:name "id" ] ."""
    bank.router.onboard(bank.write("freeze.ttl", ontology))
    freeze = {"Freeze": {"arguments": {"body": {"id": "{account_id}"}}, "result": {"id": "id"}}}
    operations = {"accounts": {"provides": MAPPINGS["accounts"]}, "pay": {"provides": freeze}}
    north, south = (add(bank, name, {"1": 0}, operations=operations) for name in ("north", "south"))

    asking = bank.tools.execute(bank.tools.plan(["Freeze"]))
    assert [(one.argument, one.options) for one in asking.questions] == [("issuer", ("north", "south"))]

    assert bank.tools.execute(asking, answers={"issuer": "south"}).complete
    assert (paths(north), paths(south)) == (["/accounts"], ["/accounts", "/payments"])


def test_the_issuer_comes_from_the_step_that_replanning_chose(bank, banks):
    ontology = """@prefix r: <urn:kg-api-router:core#> . @prefix fin: <urn:kg-api-router:finance#> .
    fin:MainAccount a r:Capability ; r:domain fin:Accounts ; <http://www.w3.org/2004/02/skos/core#prefLabel> "main" ;
        r:field [ r:name "account_id" ; r:inputType fin:AccountId ; r:required true ] ."""
    bank.router.onboard(bank.write("main.ttl", ontology))
    main = {"provides": {"MainAccount": {"result": {"account_id": "id"}}}, "cost_per_request": "0 USD"}
    add(bank, "west", {}, operations={"accounts": main}).answers(reply({}, 400))
    plan = bank.tools.plan(["AccountBalance"])
    assert plan.steps[0].name == "MainAccount"

    execution = bank.tools.execute(plan)

    assert balances(execution) == {("north", "1"): 10, ("north", "2"): 20, ("south", "1"): 300}


def test_an_operation_takes_only_its_own_banks_ids_from_a_gathered_list(bank, banks):
    needs = {"needs": {"id": {"source": "AccountList", "value": "[].account_id"}}}
    add(bank, "south", {"1": 300}, operations={"accounts": {"provides": MAPPINGS["accounts"]}, "balance": needs})

    assert bank.tools.execute(bank.tools.plan(["south/balance"])).complete
    assert paths(banks[1]) == ["/accounts", "/accounts/1"]


def test_asking_without_a_model_ranges_over_all_accounts_only_if_told_to(bank, banks):
    found = bank.tools.ask("balances of all my accounts").answer["AccountBalance"]

    assert [(one["inputs"]["issuer"], one["data"]["balance"]) for one in found] == [
        ("north", 10),
        ("north", 20),
        ("south", 300),
    ]
    assert len(bank.tools.ask("list my accounts").answer["AccountList"]) == 3
    for question in ("balance", "balances of my savings accounts", "all balances"):
        with refused("no_plan"):
            bank.tools.ask(question)
