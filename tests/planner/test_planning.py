"""Which plan is made, and what is said when there is none."""

import pytest

from router.model.plans import Plan
from tests.planner.world import MARKET, ROUTE_TERMS, ROUTES, add_market, names, needs, read, sent, serve, terms, write
from tests.support.bank import EVERYONE, PRICE_TICK, QUOTE, Bank, refused


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    bank = Bank(tmp_path_factory.mktemp("plans"))
    add_market(bank)
    bank.add("r", ROUTES, operations=ROUTE_TERMS)
    paths = write("open") | write("close") | write("fund", "id") | write("note", "id") | read("list")
    paths |= read("hen", "id") | read("egg", "id") | write("consent") | read("funds") | write("pay")
    paths |= write("post", "id")
    operations = {
        "post": {"needs": {"body": {"source": "other/none", "value": "a"}}},
        "open": {"excludes": "close"},
        "fund": needs("id", "open"),
        "note": needs("id", "list"),
        "hen": needs("id", "egg"),
        "egg": needs("id", "hen"),
        "consent": {"delivers": "PaymentConsent"},
        "funds": {"delivers": "FundsConfirmation"},
        "pay": {"delivers": "Payment"},
    }
    bank.add("w", paths, operations=operations)
    yield bank.tools
    assert not any(provider.requests for provider in bank.providers.values())
    bank.close()


def test_a_chain_is_found_estimated_and_drawn(tools):
    plan = tools.plan(["PriceTick", "Headlines"], {"company_name": "Apple"})

    assert str(plan).splitlines() == [
        "PriceTick, Headlines: about 0.03 USD and 200 ms",
        "└─ SymbolSearch: by market/symbols, 0.01 USD, 100 ms",
        "   ├─ PriceTick (ticker from SymbolSearch): by market/price, 0.01 USD, 100 ms",
        "   └─ Headlines (ticker from SymbolSearch): by market/news, 0.01 USD, 100 ms",
    ]
    assert 's1 -->|"ticker"| s3' in plan.mermaid()
    assert Plan.from_json(plan.to_json()) == plan
    assert names(tools.plan(["PriceTick"], {"ticker": "AAPL"})) == ["PriceTick"]


@pytest.mark.parametrize(("prefer", "by", "cost", "ms"), [("cheapest", "cheap", 3, 920), ("fastest", "quick", 7, 30)])
def test_the_preference_chooses_the_chain(tools, prefer, by, cost, ms):
    plan = tools.plan(["r/goal"], prefer=prefer)

    assert (set(names(plan)), plan.optimal) == ({f"r/{by}", "r/first", "r/goal"}, True)
    assert (plan.cost, plan.latency_ms) == ((f"0.0{cost} USD",), ms)


def test_a_process_orders_its_stages_and_other_writes_keep_the_order_asked_for(tools):
    assert names(tools.plan(["w/pay", "w/funds", "w/consent"])) == ["w/consent", "w/funds", "w/pay"]
    assert "leaves out PaymentConsent, FundsConfirmation" in str(tools.plan(["w/pay"]))
    assert names(tools.plan(["w/note", "w/close"])) == ["w/list", "w/note", "w/close"]
    assert names(tools.plan(["w/fund", "w/open"])) == ["w/open", "w/fund"]


@pytest.mark.parametrize(
    ("want", "words"),
    [
        (["Holdings"], "which CustomerSearch gives. CustomerSearch needs `customer_name`"),
        (["PriceTick"], "which SymbolSearch gives"),
        (["w/fund"], "only the write w/open gives"),
        (["w/close", "w/open"], "exclude each other"),
        (["w/hen"], "w/egg needs `id`, and no step can give it"),
        (["FxRate"], "No API provides FxRate"),
    ],
)
def test_no_plan_says_why(tools, want, words):
    with refused("no_plan", words):
        tools.plan(want)


def test_no_plan_points_out_a_misspelt_key_and_all_that_is_missing(tools):
    with refused("no_plan", "No step takes `tickr`. Did you mean 'ticker'?"):
        tools.plan(["PriceTick"], {"tickr": "AAPL"})
    with refused("no_plan", "Add `id` and `body` to `have`."):
        tools.plan(["w/post"])


@pytest.mark.parametrize(
    "given", [{"want": []}, {"want": [1]}, {"want": None}, {"have": [1]}, {"have": {"a": object()}}, {"prefer": "best"}]
)
def test_bad_input_is_refused(tools, given):
    with refused("invalid_arguments"):
        tools.plan(**{"want": ["r/first"]} | given)


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"types": 3}', None])
def test_text_that_is_no_plan_is_refused(text):
    with refused("invalid_arguments", "not a valid plan"):
        Plan.from_json(text)


def test_policy_turns_a_plan_aside_and_hidden_operations_are_never_named(bank):
    deny = '@id("no-{0}") forbid (principal, action == Action::"call", resource == Operation::"r/{0}");'.format
    hide = 'forbid (principal, action, resource == Operation::"r/cheap");'
    hide += '\nforbid (principal, action, resource in Api::"covert");'
    ticks = {"quote": {"provides": PRICE_TICK}}
    covert = {"operations": {"quote": ticks["quote"] | {"excludes": "r/first"}}, **terms(0, 1)}
    apis = {"r": (ROUTES, {"operations": ROUTE_TERMS}), "covert": (QUOTE, covert), "q": (QUOTE, {"operations": ticks})}
    bank.prod(EVERYONE, hide, **apis)

    assert "r/cheap" not in bank.tools.plan(["r/goal"]).to_json()
    assert bank.tools.plan(["PriceTick"], {"ticker": "A"}).steps[0].provider == "q/quote"
    assert len(bank.tools.plan(["PriceTick", "r/first"], {"ticker": "A"}).steps) == 2
    with refused("unknown_operation"):
        bank.tools.plan(["r/cheap"])
    bank.prod(EVERYONE, hide, deny("quick"))
    with refused("no_plan", "no-quick") as caught:
        bank.tools.plan(["r/goal"])
    assert "cheap" not in str(caught.value.to_dict())


def test_a_spent_quota_turns_a_plan_aside(bank):
    limited = {name: ROUTE_TERMS[name] | {"rate_limits": "1/day"} for name in ("cheap", "quick")}
    serve(bank.add("r", ROUTES, operations=ROUTE_TERMS | limited))

    bank.tools.call_api("r/cheap")
    assert "r/quick" in names(bank.tools.plan(["r/goal"]))
    bank.tools.call_api("r/quick")
    with refused("no_plan", "1/day"):
        bank.tools.plan(["r/goal"])


@pytest.mark.parametrize(("per", "budget"), [("agent", "0.06 USD/day"), ("run", "0.06 USD")])
def test_a_budget_holds_for_the_plan_as_a_whole(bank, per, budget):
    bank.configure(f'limits = [{{per = "{per}", budgets = "{budget}"}}]')
    bank.add("r", ROUTES, operations=ROUTE_TERMS)

    plan = bank.tools.plan(["r/goal"], prefer="fastest")

    assert "r/cheap" in names(plan) and "the fastest one cannot be run" in plan.notes[0]
    with refused("no_plan", "as a whole", "0.06 USD"):
        bank.tools.plan(["r/goal", "r/quick"])


def test_a_shared_quota_turns_the_plan_as_a_whole_aside(bank):
    bank.configure('[pools]\nscarce = "1/day"')
    pooled = {name: ROUTE_TERMS[name] | {"pool": "scarce"} for name in ("cheap", "first")}
    serve(bank.add("r", ROUTES, operations=ROUTE_TERMS | pooled))

    plan = bank.tools.plan(["r/goal"])

    assert (set(names(plan)), plan.optimal) == ({"r/quick", "r/first", "r/goal"}, True)
    assert "the cheapest one cannot be run" in plan.notes[0] and "the pool scarce" in plan.notes[0]
    assert bank.tools.execute(plan).complete


def test_an_exclusion_turns_a_plan_aside_also_when_it_is_made_again(bank):
    goal = {"excludes": ["cheap", "middle"]} | needs("id", "cheap", "quick", "middle", "dear")
    operations = {"cheap": terms(1, 1), "quick": terms(2, 1), "middle": terms(3, 1), "dear": terms(4, 1)}
    paths = read("cheap") | read("quick") | read("middle") | read("dear") | write("goal", "id")
    provider = serve(bank.add("r", paths, operations=operations | {"goal": goal}), quick=404)

    plan = bank.tools.plan(["r/goal"], {"body": {}})

    assert names(plan) == ["r/quick", "r/goal"] and "exclude each other" in plan.notes[0]
    assert bank.tools.execute(plan).complete
    assert sent(provider) == ["quick", "dear", "goal"]


def test_under_a_budget_the_fastest_providers_go_where_they_gain_most(bank):
    bank.configure('limits = [{per = "run", budgets = "6 USD"}]')
    slow = add_market(bank, "slow", **terms(1, 100))
    quick = add_market(bank, "quick", **terms(4, 90))
    bank.add("third", read("price", "q"), operations={"price": MARKET["price"]}, **terms(5, 10))

    plan = bank.tools.plan(["PriceTick"], {"company_name": "Apple"}, prefer="fastest")
    serve(bank.provider("third"), price={"price": 1})

    assert ([step.provider for step in plan.steps], plan.latency_ms) == (["slow/symbols", "third/price"], 110)
    assert bank.tools.execute(plan).complete
    assert (sent(slow), sent(quick)) == (["symbols"], [])


def test_a_step_leaves_the_last_of_a_quota_to_one_that_has_no_other_provider(bank):
    best = add_market(bank, "best", rate_limits="1/day")
    spare = bank.add("spare", read("symbols", "q"), operations={"symbols": MARKET["symbols"]}, **terms(1, 900))
    serve(spare, symbols=[{"ticker": "AAPL", "name": "Apple"}])

    plan = bank.tools.plan(["PriceTick"], {"company_name": "Apple"})

    assert [step.provider for step in plan.steps] == ["spare/symbols", "best/price"]
    assert bank.tools.execute(plan).complete
    assert (sent(spare), sent(best)) == (["symbols"], ["price"])


def test_a_pinned_version_is_refused_and_leaves_the_graph_alone(bank):
    bank.add("r", read("one", "old"))
    bank.add("r", read("one"))

    with refused("invalid_arguments", "pinned"):
        bank.tools.plan(["r@1/one"], {"old": "1"})
    assert names(bank.tools.plan(["r/one"])) == ["r/one"]
