"""A suspension holds at once, in every router."""

import pytest

from router import Caller
from tests.support.bank import EVERYONE, EXAMPLES, PAY, QUOTE, refused
from tests.support.models import ScriptedModel
from tests.support.provider import reply


@pytest.mark.parametrize(("kind", "name"), [("api", "a"), ("operation", "a@1/quote"), ("agent", "advisor")])
def test_another_router_stops_at_once_and_goes_on_when_it_is_lifted(bank, kind, name):
    provider = bank.add("a", QUOTE)
    tools = bank.open().toolbox(Caller(agent="advisor"))
    tools.call_api("a/quote", {"symbol": "A"})

    bank.router.suspensions.add(kind, name, reason="incident", actor="ops")

    for use in (tools.call_api, tools.dry_run):
        for called in ("a/quote", "a@1/quote"):
            with refused("denied", "suspended"):
                use(called, {"symbol": "A"})
    assert len(provider.requests) == 1
    bank.router.suspensions.lift(kind, name, actor="ops")
    assert tools.call_api("a/quote", {"symbol": "A"}).status == 200
    assert [(one.outcome, one.actor) for one in bank.records(kind="suspension")] == [
        ("suspended", "ops"),
        ("lifted", "ops"),
    ]


def test_it_stops_a_call_between_its_tries(bank):
    provider, operator = bank.add("a", QUOTE), bank.open()

    def fail_and_be_suspended(handler):
        operator.suspensions.add("api", "a", reason="incident")
        reply(status=503)(handler)

    provider.answers(fail_and_be_suspended, reply())

    with refused("upstream_failed") as caught:
        bank.tools.call_api("a/quote", {"symbol": "A"})

    assert [(one.outcome, one.sent) for one in caught.value.attempts] == [("unavailable", True), ("denied", False)]
    assert len(provider.requests) == 1


def test_find_and_fallback_go_round_it(bank):
    bank.add_quotes("a")
    bank.add_quotes("b").answers(reply({"c": 1}))
    bank.router.suspensions.add("api", "a", reason="incident")

    selection = bank.tools.find("latest price", explain=True)

    assert [(one.operation.id, one.alternatives) for one in selection.candidates] == [("b/quote", ())]
    assert selection.explanation.left_out == {"a/quote": "suspended"}
    assert bank.tools.call_api("PriceTick", {"ticker": "A"}).operation == "b/quote"


def test_a_suspended_agent_has_no_tool_and_its_tries_are_recorded(bank):
    bank.add("a", QUOTE)
    bank.router.suspensions.add("agent", "advisor", reason="incident")
    tools, model = bank.tools, ScriptedModel()

    uses = [lambda: tools.find("price"), tools.browse, lambda: tools.describe("a/quote")]
    for use in [*uses, lambda: tools.ask("Price?", model=model)]:
        with refused("denied", "suspended"):
            use()

    assert [one.details["requested"] for one in bank.records(kind="refusal")] == ["find", "browse", "describe", "ask"]
    assert model.prompts == []
    assert bank.toolbox("other").find("price").candidates


def test_nobody_is_asked_about_a_suspended_call_and_an_approval_outlasts_it(bank):
    bank.prod(EVERYONE, EXAMPLES / "payments.cedar", pay=PAY)
    with refused("approval_required") as caught:
        bank.tools.call_api("pay/pay", {"body": {}})
    approval = bank.router.approve(caught.value.approval_id, actor="sam")
    bank.router.suspensions.add("operation", "pay/pay", reason="incident", actor="ops")

    with refused("denied", "suspended"):
        bank.tools.call_api("pay/pay", {"body": {}})
    with refused("denied", "suspended"):
        bank.tools.resume(approval.id)

    assert bank.router.approvals.list() == []
    bank.router.suspensions.lift("operation", "pay/pay", actor="ops")
    assert bank.tools.resume(approval.id).status == 200


def test_the_commands_refuse_a_misspelt_name_and_a_nameless_operator(bank, cli):
    bank.prod(quotes=QUOTE)
    why = ["--reason", "incident", "--actor", "ops"]
    assert "Did you mean 'quotes'" in cli("suspensions", "add", "api", "quots", *why)[2]
    assert "--actor" in cli("suspensions", "add", "api", "quotes", *why[:2])[2]

    assert cli("suspensions", "add", "api", "quotes", *why)[0] == 0

    assert "incident" in cli("suspensions", "list")[1]
    assert [cli("suspensions", "lift", "api", "quotes", *why[2:])[0] for _ in range(2)] == [0, 1]
