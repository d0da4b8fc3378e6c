"""Rules see what a run has read, and an agent cannot shed that."""

import json

import pytest

from router import Caller
from router.adapters import Dispatcher
from router.types import CallContext, File
from tests.gateway.test_issuers import add as add_issuer
from tests.support.bank import EVERYONE, EXAMPLES, PAY, QUOTE, operation, refused
from tests.support.provider import reply
from tests.support.server import serving

SYMBOL = {"symbol": "ACME"}
ADVISOR = Caller(agent="advisor", user="u1")
STAYS_INSIDE = EXAMPLES / "restricted-data.cedar"
RULE = "restricted-data-stays-inside"


@pytest.fixture
def bank(bank):
    """`core` spells its classification in another way than the rule does."""
    bank.add("core", QUOTE, data_classification="Restricted")
    bank.add("outside", QUOTE | PAY, data_classification="public")
    return bank


def load(bank, *rules):
    text = "\n".join(rule if isinstance(rule, str) else rule.read_text() for rule in (EVERYONE, *rules))
    return bank.router.policy.load(bank.write("rules.cedar", text))


def tools(bank, run_id=None, caller=ADVISOR):
    return bank.router.toolbox(caller, run_id=run_id)


def assert_stopped(toolbox):
    with refused("denied", RULE) as caught:
        toolbox.call_api("outside/quote", SYMBOL)
    return caught.value


def test_a_run_that_read_restricted_data_stays_inside_on_every_replica(bank):
    load(bank, STAYS_INSIDE)
    replica = bank.open().toolbox(Caller(agent="helper"), run_id="one")
    replica.call_api("outside/quote", SYMBOL)

    tools(bank, "one").call_api("core/quote", SYMBOL)
    bank.router.audit.seal()
    bank.clock.advance(days=3)

    assert_stopped(replica)
    assert_stopped(tools(bank, "one"))
    with refused("denied", RULE):
        replica.dry_run("outside/quote", SYMBOL)
    assert len(bank.provider("outside").requests) == 1
    assert tools(bank, "two").call_api("outside/quote", SYMBOL).status == 200


def test_with_no_run_id_reads_count_by_agent_and_user_for_the_window(bank):
    load(bank, STAYS_INSIDE)
    tools(bank, "one").call_api("core/quote", SYMBOL)

    bank.clock.advance(minutes=59)
    assert_stopped(tools(bank))
    for other in (Caller(agent="advisor", user="u2"), Caller(agent="advisor"), Caller(agent="other", user="u1")):
        assert tools(bank, caller=other).call_api("outside/quote", SYMBOL).status == 200
    bank.clock.advance(minutes=2)
    assert tools(bank).call_api("outside/quote", SYMBOL).status == 200


def test_an_error_and_a_repeat_count_as_reads_but_a_refusal_does_not(bank):
    load(bank, STAYS_INSIDE)
    tools(bank, "first").call_api("core/quote", SYMBOL, idempotency_key="k")
    assert tools(bank, "repeat").call_api("core/quote", SYMBOL, idempotency_key="k").repeated
    with refused("invalid_arguments"):
        tools(bank, "refusal").call_api("core/quote", {})
    bank.provider("core").answers(reply({"customer": "Okafor"}, 404))
    with refused("upstream_failed"):
        tools(bank, "error").call_api("core/quote", SYMBOL)

    assert_stopped(tools(bank, "repeat"))
    assert_stopped(tools(bank, "error"))
    assert tools(bank, "refusal").call_api("outside/quote", SYMBOL).status == 200


def test_a_rule_loaded_in_mid_run_sees_reads_as_they_were_classified_and_as_they_are(bank):
    bank.add("later", QUOTE)
    tools(bank, "then").call_api("core/quote", SYMBOL)
    tools(bank, "now").call_api("later/quote", SYMBOL)
    bank.add("core", QUOTE, data_classification="public")
    bank.add("later", QUOTE, data_classification="restricted")

    load(bank, STAYS_INSIDE)

    assert_stopped(tools(bank, "then"))
    assert_stopped(tools(bank, "now"))


def test_a_write_waits_once_the_run_has_read_untrusted_text(bank):
    bank.add("mail", QUOTE, data_classification="internal", untrusted=True)
    assert load(bank, EXAMPLES / "untrusted-text.cedar").warnings == ()
    run = tools(bank, "one")
    run.call_api("outside/pay", {"body": {}})

    run.call_api("mail/quote", SYMBOL)

    assert run.dry_run("outside/pay", {"body": {}}).needs_approval
    with refused("approval_required", "writes-after-untrusted-text") as caught:
        run.call_api("outside/pay", {"body": {}})
    bank.router.approve(caught.value.approval_id, actor="supervisor")
    assert run.resume(caught.value.approval_id).status == 200


def test_a_plan_neither_offers_nor_runs_what_the_history_forbids(bank):
    bank.add("outside", QUOTE, facts={"symbol": {"string": "symbol"}})
    load(bank, STAYS_INSIDE)
    toolbox = tools(bank)
    plan = toolbox.plan(["outside/quote"], SYMBOL)

    toolbox.execute(toolbox.plan(["core/quote"], SYMBOL))

    with refused("no_plan", RULE):
        toolbox.plan(["outside/quote"], SYMBOL)
    assert RULE in str(toolbox.execute(plan))
    assert bank.provider("outside").requests == []


def test_a_gathered_list_counts_whole_and_a_plan_warns_of_its_own_reads(bank):
    add_issuer(bank, "north", {"1": 10}, data_classification="restricted")
    add_issuer(bank, "south", {"1": 300})
    tools(bank, "earlier").call_api("AccountList")
    load(bank, 'forbid (principal, action == Action::"call", resource) unless { context.run.apis.isEmpty() };')
    run = tools(bank, "one")
    plan = run.plan(["AccountBalance"])

    assert len(run.call_api("AccountList").data) == 2

    with refused("denied") as caught:
        run.call_api("outside/quote", SYMBOL)
    assert bank.records(call_id=caught.value.audit_id)[0].details["context"]["apis"] == ["north", "south"]
    assert any("AccountBalance will be denied after AccountList" in note for note in plan.notes)
    assert bank.router.compliance.simulate(bank.folder / "rules.cedar").changed == 0


def test_simulation_replay_and_explain_know_what_had_been_read(bank, cli):
    run = tools(bank, "one")
    calls = [run.call_api(name, SYMBOL).audit_id for name in ("outside/quote", "core/quote", "outside/quote")]
    tools(bank, "two").call_api("outside/quote", SYMBOL)
    stateless = tools(bank).call_api("outside/quote", SYMBOL).audit_id
    bank.clock.advance(hours=2)
    tools(bank).call_api("outside/quote", SYMBOL)
    load(bank, 'forbid (principal, action == Action::"call", resource in Api::"outside")'
         ' when { context.run.apis.contains("core") };')  # fmt: skip

    simulation = bank.router.compliance.simulate(bank.folder / "rules.cedar")
    load(bank, STAYS_INSIDE)
    denied = assert_stopped(run).audit_id

    assert [change.call_id for change in simulation.changes] == [calls[2], stateless]
    replays = [bank.router.compliance.replay(call) for call in (calls[0], calls[2], denied)]
    assert [replay.verdict for replay in replays] == ["same"] * 3
    assert [replay.today for replay in replays] == ["same", "different", "same"]
    assert "had read from core, outside, classified as Restricted, public" in cli("audit", "explain", denied)[1]


def test_a_request_that_carries_an_iban_stays_inside(bank):
    arguments = {"body": {"notes": ["Pay GB33 BUKB 2020 1555 5555 55 today"]}}
    earlier = tools(bank).call_api("outside/pay", arguments).audit_id
    load(bank, STAYS_INSIDE)

    with refused("denied", "account-numbers-stay-inside") as caught:
        tools(bank).call_api("outside/pay", arguments)

    assert bank.router.policy.check(ADVISOR, "outside/pay", arguments).verdict == "denied"
    assert bank.router.compliance.replay(caught.value.audit_id).verdict == "same"
    assert bank.router.compliance.replay(earlier).today == "different"
    assert tools(bank).call_api("outside/pay", {"body": {"notes": "Pay today"}}).status == 200


def test_a_file_carries_what_is_recognised_in_it(bank):
    binary = {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}
    bank.add("drive", {"/files": {"post": operation("upload", requestBody=binary)}})
    load(bank, STAYS_INSIDE)

    with refused("denied", "account-numbers-stay-inside"):
        tools(bank).call_api("drive/upload", {"body": File(b"iban,GB33BUKB20201555555555")})


def test_a_token_carries_its_class(bank):
    core = bank.add("core", QUOTE, data_classification="internal", personal={"number": "AccountNumber"})
    core.answers(reply({"number": "A-17"}))
    load(bank, STAYS_INSIDE)
    model = Dispatcher(tools(bank))

    def call(name, arguments):
        return json.loads(model.call("call_api", {"name": name, "arguments": arguments}).text)

    token = call("core/quote", SYMBOL)["data"]["number"]

    assert "account-numbers-stay-inside" in str(call("outside/quote", {"symbol": token}))
    assert bank.provider("outside").requests == []


def test_check_takes_what_the_run_has_read(bank, cli):
    load(bank, STAYS_INSIDE)
    tools(bank, "one").call_api("core/quote", SYMBOL)
    flags = [(), ("--read-classification", "RESTRICTED"), ("--run", "one"), ("--carries", "Iban")]

    assert [cli("policy", "check", "outside/quote", *given)[0] for given in flags] == [0, 1, 1, 1]
    with refused("invalid_arguments", "Iban"):
        CallContext(carries={"IBAN"})


def test_misspelt_names_are_refused_or_warned_of(bank):
    forbid = 'forbid (principal, action == Action::"call", resource) when {{ {} }};'.format
    tests = ['context.run.classifications.contains("secret")', 'context.run.apis.contains("cor")']

    warnings = load(bank, *map(forbid, tests), forbid('context.carries.contains("IBAN")')).warnings

    assert [word in warning for word, warning in zip(("secret", "cor", "IBAN"), warnings, strict=True)] == [True] * 3
    with refused("invalid_policy", "apis"):
        load(bank, forbid("context.run has api"))


def test_reach_says_that_a_call_depends_on_the_run(bank):
    load(bank, STAYS_INSIDE)

    (row,) = [row for row in bank.router.compliance.reach("public") if row.operation == "outside/quote"]

    assert (row.answer, row.depends_on) == ("depends", ("context.carries", "context.run"))


def over_mcp(served, headers, name, arguments):
    params = {"name": "call_api", "arguments": {"name": name, "arguments": arguments}}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    answer = served.http.post(
        "/mcp", json=message, headers={"Accept": "application/json, text/event-stream", **headers}
    )
    return json.loads(answer.json()["result"]["content"][0]["text"]).get("code", "ok")


@pytest.mark.slow
def test_a_servers_caller_cannot_shed_its_history_by_its_run_id(bank):
    load(bank, STAYS_INSIDE)
    with serving(bank.router) as served:
        agent = served.headers("agent")

        def outcomes(run_id):
            headers = agent | ({"Router-Run-Id": run_id} if run_id else {})
            rest = served.http.post("/v1/call", json={"name": "outside/quote", "arguments": SYMBOL}, headers=headers)
            return {rest.json().get("code", "ok"), over_mcp(served, headers, "outside/quote", SYMBOL)}

        over_mcp(served, agent | {"Router-Run-Id": "one"}, "core/quote", SYMBOL)

        assert [outcomes(run_id) for run_id in ("one", "two", None)] == [{"denied"}] * 3
        bank.clock.advance(minutes=61)
        assert [outcomes(run_id) for run_id in ("one", "two", None)] == [{"denied"}, {"ok"}, {"ok"}]


@pytest.mark.slow
def test_a_held_write_holds_the_next_over_mcp_with_no_run_id(bank):
    bank.add("outside", PAY, facts={"amount": {"money": "body.amount", "currency": "body.currency"}})
    load(bank, EXAMPLES / "payments.cedar")
    with serving(bank.router) as served:
        agent, other = served.headers("agent"), served.headers("agent", name="other")

        def pay(headers, amount):
            return over_mcp(served, headers, "outside/pay", {"body": {"amount": amount, "currency": "GBP"}})

        assert [pay(agent, amount) for amount in (900, 5000, 900)] == ["ok", "approval_required", "approval_required"]
        assert pay(other, 900) == "ok"
        bank.clock.advance(minutes=61)
        assert pay(agent, 900) == "ok"
