import json
from dataclasses import replace

import pytest

from router import Caller
from router.audit import Event
from tests.support.bank import refused
from tests.support.provider import hang_up, reply

TICKER = {"ticker": "AAPL"}


def results(replay, stage):
    return [(one.subject, one.replayed.result, one.today.result) for one in replay.checks if one.stage == stage]


def test_the_story_of_an_approved_payment_is_the_same_from_any_id(bank, desk, cli):
    caller = Caller(agent="treasury", user="u17", roles={"payer"})
    tools = bank.router.toolbox(caller, run_id="r1")
    found = tools.find("make a payment")
    bank.router.toolbox(caller, run_id="r2").find("make a payment")
    stop = desk.stopped("approval_required", "5000.00", tools)
    tools.find("make a payment")
    bank.router.approve(stop.approval_id, actor="supervisor", reason="invoice 12")
    bank.clock.advance(minutes=5)
    paid = tools.resume(stop.approval_id)

    story = desk.compliance.explain(paid.audit_id)

    assert [one.kind for one in story.chapters] == ["find", "refusal", "approval", "intent", "outcome"]
    assert (story.chapters[0].record_id, story.result) == (found.audit_id, "ok, HTTP 201")
    for name in (stop.audit_id, stop.approval_id, story.chapters[-1].record_id):
        assert desk.compliance.explain(name) == story
    text = cli("audit", "explain", stop.approval_id)[1]
    assert "forbidden by large" in text
    assert "supervisor approved it: invoice 12" in text
    assert "Acme" not in text
    assert "Acme" in cli("audit", "explain", paid.audit_id, "--reveal", "--reason", "complaint")[1]
    assert cli("audit", "replay", paid.audit_id)[0] == 0


def test_a_lost_reply_is_unknown_until_it_is_reconciled(bank, desk):
    desk.provider.answers(hang_up)
    call = desk.stopped("outcome_unknown", "1.00").audit_id
    assert desk.compliance.explain(call).result.startswith("unknown")

    bank.clock.advance(hours=1)
    bank.router.audit.reconcile(call, applied=False, reason="not on the statement", actor="operator")
    story = desk.compliance.explain(call)

    assert story.result == "not_applied, as reconciled"
    assert story.chapters[-1].sentences == ("operator settled it as not_applied: not on the statement.",)


def test_a_repeat_leads_to_the_call_that_was_made(bank, desk):
    first = desk.pay("1.00", idempotency_key="k")
    desk.pay("1.00", idempotency_key="k")

    assert desk.compliance.explain(bank.records(kind="repeat")[0].id).call_ids[0] == first.audit_id


def test_an_unknown_id_is_not_found(desk):
    for ask in (desk.compliance.explain, desk.compliance.replay):
        with refused("not_found"):
            ask("nothing")


def test_replay_uses_that_days_policy_and_says_what_todays_would_do(bank, desk):
    bank.toolbox("treasury", user="u17").find("make a payment")
    call = desk.pay("500.00").audit_id
    desk.forbid(desk.over("100.0"))
    desk.payments(deprecated=True, sunset="2031-03-05")
    bank.clock.advance(days=9)

    replay = desk.compliance.replay(call)

    assert (replay.verdict, replay.today) == ("same", "different")
    assert results(replay, "policy") == [("payments/pay", "allowed", "needs_approval")]
    assert results(replay, "find") == results(replay, "eligibility") == [("payments/pay", "eligible", "ineligible")]
    assert len(desk.provider.requests) == 1


def test_replay_chooses_by_that_days_prices_and_exchange_rates(bank, desk):
    bank.configure('environment = "dev"\n[exchange_rates]\nUSD = 1\nJPY = 0.007')
    desk.quotes("tokyo", "1 JPY"), desk.quotes("boston", "0.01 USD")
    call = bank.tools.call_api("PriceTick", TICKER, max_cost="1 USD").audit_id
    assert desk.compliance.replay(call).today == "same"
    bank.configure('environment = "dev"\n[exchange_rates]\nUSD = 1\nJPY = 0.07')

    assert results(desk.compliance.replay(call), "provider") == [("PriceTick", "tokyo/quote", "boston/quote")]
    desk.quotes("free", "0 USD")
    assert results(desk.compliance.replay(call), "provider") == [("PriceTick", "tokyo/quote", "free/quote")]


def test_replay_of_providers_that_were_hidden_denied_suspended_and_failing(bank, desk):
    for cost, name in enumerate(["unseen", "barred", "stopped", "failing", "good"]):
        desk.quotes(name, f"{cost} USD")
    bank.provider("failing").answers(reply({}, 500))
    desk.forbid(
        'forbid (principal, action, resource in Api::"unseen");',
        'forbid (principal, action == Action::"call", resource in Api::"barred");',
    )
    bank.router.suspensions.add("api", "stopped", reason="incident")
    call = bank.tools.call_api("PriceTick", TICKER).audit_id
    with refused("denied") as caught:
        bank.tools.call_api("PriceTick", TICKER, max_latency_ms=0.5, licenses=["open"])
    bank.router.suspensions.lift("api", "stopped")

    replay = desk.compliance.replay(call)

    assert replay.verdict == desk.compliance.replay(caught.value.audit_id).verdict == "same"
    assert results(replay, "provider") == [("PriceTick", "failing/quote", "stopped/quote")]
    assert [one[1] for one in results(replay, "policy")] == ["hidden", "denied", "allowed", "allowed", "allowed"]


def test_replay_notices_a_decision_that_the_revision_would_not_make(bank, desk, cli):
    (intent,) = bank.records(call_id=desk.pay("1.00").audit_id, kind="intent")
    event = Event(**{name: getattr(intent, name) for name in Event.__dataclass_fields__})
    facts = {"payments/pay": {"amount": {"amount": 9000, "currency": "GBP"}}}
    bank.router.audit.write(replace(event, call_id="wrong"), {"attributes": {}, "facts": facts})

    status, output, _ = cli("audit", "replay", "wrong")

    assert status == 1
    assert "Replayed: different" in output


def test_erased_values_are_never_guessed(bank, desk, cli):
    call = desk.pay("500.00").audit_id
    bank.router.audit.erase(user="u17", reason="asked")

    simulation = desk.compliance.simulate(desk.draft(desk.over("1.0")))

    assert cli("audit", "replay", call)[:2] == (1, "It cannot be replayed: its personal values were erased.\n")
    assert (simulation.changed, simulation.undecided) == (0, {"its personal values were erased": 1})
    assert desk.compliance.explain(call, reveal=True, reason="check").chapters[0].erased


def test_simulation_lists_the_calls_and_refusals_that_would_change(bank, desk, cli):
    desk.pay("50.00")
    middling = desk.pay("500.00").audit_id
    desk.forbid('forbid (principal == Agent::"intern", action, resource);')
    bank.clock.advance(days=1)
    hidden = desk.stopped("unknown_operation", "200.00", bank.toolbox("intern")).audit_id
    draft, rules = desk.draft(desk.over("100.0")), bank.router.policy.files()

    found = desk.compliance.simulate(draft)

    assert [(one.call_id, one.recorded.result, one.draft.result, one.draft.rules) for one in found.changes] == [
        (middling, "allowed", "needs_approval", ("large",)),
        (hidden, "hidden", "needs_approval", ("large",)),
    ]
    assert json.loads(cli("policy", "simulate", draft, "--since", "2031-03-05", "--json")[1])["changed"] == 1
    assert "2 of 3 decision(s) would change. The first 1" in cli("policy", "simulate", draft, "--limit", 1)[1]
    assert (bank.router.policy.files(), len(desk.provider.requests)) == (rules, 2)


def test_simulation_draws_a_newly_declared_fact_from_the_recorded_arguments(desk):
    desk.pay("1.00")
    call = desk.pay("1.00", payee="Globex").audit_id
    desk.payments(facts={"payee": {"string": "body.payee"}})
    rule = """forbid (principal, action == Action::"call", resource)
              when { context.facts has payee && context.facts.payee == "Globex" };"""

    assert [one.call_id for one in desk.compliance.simulate(desk.draft(rule)).changes] == [call]


def test_a_bad_draft_is_refused(desk):
    with refused("invalid_policy", "colour"):
        desk.compliance.simulate(desk.draft("forbid (principal, action, resource) when { resource has colour };"))


@pytest.mark.parametrize(
    "command", [("audit", "replay", "x"), ("policy", "simulate", "x"), ("audit", "report", "reach")]
)
def test_outside_dev_whoever_has_values_decrypted_is_named(bank, cli, command):
    bank.configure('environment = "prod"')

    assert "must name the person" in cli(*command)[2]


def test_a_call_to_a_folded_alternative_is_linked_to_its_find(bank, desk):
    desk.quotes("tokyo", "1 USD"), desk.quotes("boston", "2 USD")
    found = bank.tools.find("latest price")
    (other,) = found.candidates[0].alternatives
    call = bank.tools.call_api(other, {"symbol": "AAPL"}).audit_id

    chapter = desk.compliance.explain(call).chapters[0]

    assert chapter.record_id == found.audit_id
    assert other in chapter.sentences[1]
    assert (other, "eligible", "eligible") in results(desk.compliance.replay(call), "find")


def test_replay_does_not_take_a_rules_name_for_a_suspension(desk):
    desk.forbid('@id("treasury is suspended.") forbid (principal, action == Action::"call", resource);')

    replay = desk.compliance.replay(desk.stopped("denied", "1.00").audit_id)

    assert (replay.verdict, replay.today, results(replay, "eligibility")) == ("same", "same", [])


def test_a_resumption_after_the_sunset_is_replayed_by_its_cause(bank, desk):
    desk.payments(deprecated=True, sunset="2031-03-05")
    bank.configure('environment = "dev"\n[approvals]\nexpire_after = "9d"')
    stop = desk.stopped("approval_required", "5000.00")
    bank.router.approve(stop.approval_id, actor="supervisor")
    bank.clock.advance(days=3)
    with refused("denied", "retired") as caught:
        bank.toolbox("treasury", user="u17").resume(stop.approval_id)

    replay = desk.compliance.replay(caught.value.audit_id)

    assert (replay.verdict, replay.checks[-1].recorded.why) == ("same", "sunset")


def test_a_find_that_looked_back_is_replayed_under_the_policy_of_its_own_day(bank, desk):
    earlier = bank.tools.find("make a payment").revision
    desk.forbid('forbid (principal, action, resource in Api::"payments");')
    found = bank.tools.find("make a payment", at=earlier)
    desk.forbid()
    bank.router.review.retire("payments")

    replay = desk.compliance.replay(found.audit_id)

    assert replay.verdict == "same"
    assert results(replay, "find") == [("payments/pay", "hidden", "eligible")]


@pytest.mark.parametrize(("name", "arguments"), [("boston/quote", {"symbol": "AAPL"}), ("PriceTick", TICKER)])
def test_replay_of_a_suspended_agent_that_repeats_a_finished_key(bank, desk, name, arguments):
    desk.quotes("boston", "0 USD")
    bank.tools.call_api(name, arguments, idempotency_key="k")
    bank.router.suspensions.add("agent", "advisor", reason="incident")
    with refused("denied") as caught:
        bank.tools.call_api(name, arguments, idempotency_key="k")
    assert desk.compliance.replay(caught.value.audit_id).today == "same"
    bank.router.suspensions.lift("agent", "advisor")

    replay = desk.compliance.replay(caught.value.audit_id)

    assert (replay.verdict, results(replay, "eligibility")) == ("same", [(name, "ineligible", "eligible")])
