"""Running plans."""

import threading
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal

import pytest

from router.model.plans import Execution
from tests.planner.world import ROUTE_TERMS, ROUTES, add_market, names, needs, read, sent, serve, troubles, write
from tests.support.bank import EVERYONE, EXAMPLES, Bank, refused
from tests.support.provider import hang_up


def run(bank, *want, **have):
    return bank.tools.execute(bank.tools.plan(want, have))


def carried(execution):
    return Execution.from_json(execution.to_json())


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    bank = Bank(tmp_path_factory.mktemp("runs"))
    bank.configure("[planner]\nmax_fan_out = 3")
    add_market(bank)
    bank.add("r", ROUTES, operations=ROUTE_TERMS)
    link = {"operationId": "linked", "parameters": {"id": "$response.body#/items/0/id"}}
    paths = read("source", responses={"200": {"description": "OK", "links": {"next": link}}}) | read("linked", "id")
    paths |= read("list") | read("each", "id") | read("lookup", "id") | read("use", "id") | write("book")
    paths |= read("consent") | read("funds") | write("pay")
    operations = {
        "each": needs("id", "list", value="[].id"),
        "lookup": needs("id", "list", value="[].id"),
        "use": needs("id", "lookup", value="[].id", one=True),
        "book": needs("body.to.id", "list", value="[].id"),
        "consent": {"delivers": "PaymentConsent"},
        "funds": {"delivers": "FundsConfirmation"},
        "pay": {"delivers": "Payment"},
    }
    bank.add("w", paths, operations=operations)
    yield bank
    bank.close()


@pytest.fixture
def world(shared):
    for provider in shared.providers.values():
        provider.requests.clear()
    return shared


def ids(*values):
    return [{"id": value} for value in values]


def test_a_name_leads_to_price_and_headlines_and_the_result_survives_json(world):
    done = run(world, "PriceTick", "Headlines", company_name="Apple", day=date(2031, 1, 2), whole=Decimal(3))

    [price], again = done.results["PriceTick"], carried(done)
    assert done.complete and price.inputs == {"ticker": "AAPL"}
    assert sorted(sent(world.provider("market"))) == ["news", "price", "symbols"]
    assert again == done and isinstance(again.plan.have["whole"], Decimal)
    data = again.results["PriceTick"][0].data
    assert repr(data["price"]) == "Decimal('187.10')" and isinstance(data["as_of"], datetime)
    assert {record.run_id for record in world.records(call_id=price.audit_id)} == {done.run_id}


def test_a_customer_leads_to_one_price_for_each_holding(world):
    done = run(world, "PriceTick", customer_name="Ada")

    assert done.complete and sent(world.provider("market")).count("price") == 3
    assert [one.inputs["ticker"] for one in done.results["PriceTick"]] == ["AAPL", "MSFT", "IBM"]


def test_a_known_list_gives_a_capability_a_call_for_each_value_and_an_operation_the_list(world):
    done = run(world, "PriceTick", ticker=["AAPL", "GONE", "AAPL", "IBM"])

    assert [one.inputs["ticker"] for one in done.results["PriceTick"]] == ["AAPL", "IBM"]
    assert [one.inputs for one in done.problems] == [{"ticker": "GONE"}]
    assert "one call for each value" in str(done.plan)
    assert troubles(run(world, "PriceTick", ticker=[])) == [("PriceTick", "invalid_arguments")]
    assert [one.inputs for one in run(world, "market/price", q=["A", "B"]).problems] == [{"q": ["A", "B"]}]


def test_two_matches_make_a_question_and_the_answer_gives_partial_results(world):
    asked = run(world, "PriceTick", customer_name="Okafor")

    [question] = asked.questions
    assert (asked.complete, question.options, question.matches[1]["name"]) == (False, ("c1", "c2"), "Ben Okafor")
    assert world.tools.execute(asked, answers={"customer_id": "c9"}).questions == asked.questions
    assert sent(world.provider("market")) == ["customers"]

    done = world.tools.execute(carried(asked), answers={"customer_id": "c2"})

    assert [one.inputs for one in done.results["PriceTick"]] == [{"ticker": "AAPL"}]
    assert (done.complete, [one.inputs for one in done.problems]) == (False, [{"ticker": "GONE"}])
    assert sent(world.provider("market")) == ["customers", "holdings", "price", "price"]


def test_matches_of_different_lookups_are_not_rivals(world):
    serve(world.provider("w"), list=ids("a", "b"), lookup=lambda query: ids("a1") if query["id"] == "a" else ids(*"xy"))

    asked = run(world, "w/use")
    done = world.tools.execute(asked, answers={"id": "y"})

    assert (asked.questions[0].options, asked.questions[0].matches) == (("x", "y"), tuple(ids(*"xy")))
    assert [one.inputs["id"] for one in done.results["w/use"]] == ["a1", "y"]


def test_a_link_feeds_a_plain_operation(world):
    provider = serve(world.provider("w"), source={"items": ids("k7")})

    assert run(world, "w/linked").complete
    assert provider.requests[-1].target == "/linked?id=k7"


def test_fan_out_is_bounded_and_says_so(world):
    provider = serve(world.provider("w"), list=ids(*"abcde"))

    done = run(world, "w/each")

    assert (done.complete, troubles(done), sent(provider).count("each")) == (False, [("w/each", "left_out")], 3)


def test_independent_steps_are_in_flight_together(world):
    barrier = threading.Barrier(3, timeout=10)
    serve(world.provider("r"), **dict.fromkeys(("cheap", "quick", "first"), lambda _: {"place": barrier.wait()}))

    assert run(world, "r/cheap", "r/quick", "r/first").complete


def test_a_failed_step_is_planned_around_and_nothing_is_redone(world):
    provider = serve(world.provider("r"), cheap=404, quick={"id": "q"})
    plan = world.tools.plan(["r/goal"], prefer="cheapest")

    done = world.tools.execute(plan)

    assert done.complete and done.results["r/goal"][0].inputs == {"id": "q", "other": "x"}
    assert sorted(sent(provider)) == ["cheap", "first", "goal", "quick"]
    assert "r/cheap" not in str(done.plan) and done.problems[0].step == "r/cheap"
    assert world.tools.execute(carried(done)).complete and len(provider.requests) == 4


def test_with_no_way_round_the_rest_is_returned_with_reasons(world):
    serve(world.provider("r"), cheap=404, quick=404)

    done = run(world, "r/goal", "r/first")

    assert (done.complete, done.results["r/goal"], len(done.results["r/first"])) == (False, [], 1)
    assert {step for step, _ in troubles(done)} == {"r/cheap", "r/quick", "r/goal"}


def test_an_edited_plan_is_refused(world):
    plan, paying = world.tools.plan(["w/each"]), world.tools.plan(["w/pay"])
    source, each = plan.steps
    rewired = replace(each, takes={"id": replace(each.takes["id"], path="headers")})
    disguised = replace(paying.steps[0], effect="read")

    for steps in [(), (each,), (source, rewired), (source, replace(each, takes={})), (source, each, disguised)]:
        with refused("no_plan"):
            world.tools.execute(replace(plan, steps=steps))
    assert sent(world.provider("w")) == []


def test_a_write_is_never_fanned_out_or_made_twice(world):
    provider = serve(world.provider("w"), list=ids("a", "b"))
    plan = world.tools.plan(["w/book"], {"body": {"amount": 1}})

    assert world.tools.execute(plan, answers={"body.to.id": ["a", "b"]}).questions
    assert [world.tools.execute(plan, answers={"body.to.id": to}).complete for to in "bba"] == [True, True, False]
    assert [one.json for one in provider.requests if one.method == "POST"] == [{"amount": 1, "to": {"id": "b"}}]
    assert names(world.tools.plan(["w/book"], {"body": {"to": {"id": "c"}}})) == ["w/book"]


def test_a_write_does_not_follow_a_failed_stage_however_far_back(world):
    provider = serve(world.provider("w"), consent=404)

    done = run(world, "w/pay", "w/funds", "w/consent")

    assert "pay" not in sent(provider) and ("w/pay", "skipped") in troubles(done)


def test_a_write_of_unknown_outcome_is_not_repeated(bank):
    provider = bank.add("w", write("pay")).answers(hang_up)

    again = bank.tools.execute(run(bank, "w/pay", body={}))

    assert (troubles(again), sent(provider)) == ([("w/pay", "outcome_unknown")], ["pay"])


@pytest.mark.parametrize("from_start", [False, True])
def test_a_plan_stops_for_approval_and_resumes(bank, from_start):
    paths = read("payee") | write("pay", "id") | read("receipt", "id")
    operations = {"pay": needs("id", "payee"), "receipt": needs("id", "pay")}
    bank.prod(EVERYONE, EXAMPLES / "payments.cedar", w=(paths, {"operations": operations}))
    provider = serve(bank.provider("w"))

    stopped = bank.tools.execute(run(bank, "w/pay", "w/receipt", body={}))
    assert troubles(stopped) == [("w/pay", "approval_required"), ("w/receipt", "skipped")]
    bank.router.approve(stopped.problems[0].approval_id, actor="sam")
    bank.restart()

    assert bank.tools.execute(stopped.plan if from_start else carried(stopped)).complete
    assert sent(provider) == ["payee"] * (1 + from_start) + ["pay", "receipt"]
    assert bank.tools.execute(stopped).complete and sent(provider).count("pay") == 1


def test_a_plan_in_flight_keeps_its_revision(bank):
    provider = bank.add("w", read("one") | read("two", "id"), operations={"two": needs("id", "one")})

    def publish(_):
        bank.add("w", read("one") | {"/moved": read("two", "id")["/two"]}, operations={"two": needs("id", "one")})
        return {"id": "x"}

    serve(provider, one=publish)

    assert run(bank, "w/two").complete
    assert sent(provider) == ["one", "two"]


@pytest.mark.parametrize(
    ("available", "expected"), [(False, ["consent", "funds"]), (True, ["consent", "funds", "pay"])]
)
def test_a_write_waits_for_what_is_wanted_before_it_and_never_follows_a_failure(bank, available, expected):
    operations = {"funds": {"failures": [{"when": "!available", "kind": "invalid"}], **needs("id", "consent")}}
    provider = bank.add("ob", write("consent") | read("funds", "id") | write("pay"), operations=operations)
    serve(provider, funds={"available": available})

    done = run(bank, "ob/consent", "ob/funds", "ob/pay", body={})

    assert (sent(provider), done.complete) == (expected, available)
