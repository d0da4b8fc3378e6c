"""From a good answer to a tool: proposing, the checks on a model's function, and running a Python body."""

from dataclasses import replace
from decimal import Decimal

import pytest

from router.testing import FakeProvider, ScriptedModel
from tests.support.bank import EVERYONE, PAY, operation, parameter, refused, spec
from tests.support.provider import reply

pytestmark = pytest.mark.slow

CORE = spec(
    {
        "/account": {"get": operation("account", parameter("customer", required=True))},
        "/entries": {"get": operation("entries", parameter("account", required=True))},
        **PAY,
    },
    components={"schemas": {"Kind": {"enum": ["Debit", "Credit"]}}},
)
ACCOUNTS = {
    "c-417": {"id": "acc-9001", "holder": "Maria Okafor", "status": "Open"},
    "c-552": {"id": "acc-7345", "holder": "Tom Lindqvist", "status": "Frozen"},
}
ENTRIES = {
    "acc-9001": [("Debit", "12.50", "Fuel"), ("Debit", "30.25", "Fuel"), ("Credit", "900.00", "Pay")],
    "acc-7345": [("Debit", "7.10", "Books"), ("Debit", "61.00", "Fuel"), ("Debit", "3.05", "Books")],
}
ASKED = """
account = call_api("core/account", {"customer": "c-417"})["data"]
rows = call_api("core/entries", {"account": account["id"]})["data"]
total = sum(Decimal(row["amount"]) for row in rows if row["kind"] == "Debit" and row["category"] == "Fuel")
final_answer(f"{account['holder']} spent {total}.")
"""
GOOD = '''
def run(customer: str, category: str):
    """Add up what a customer spent in one category."""
    account = call_api("core/account", {"customer": customer})["data"]  # Hers is acc-9001.
    rows = call_api("core/entries", {"account": account["id"]})["data"]
    total = sum(Decimal(row["amount"]) for row in rows if row["kind"] == "Debit" and row["category"] == category)
    return f"{account['holder']} spent {total}."

run(customer="c-417", category="Fuel")
'''


def fake_core(bank):
    core = FakeProvider(bank.router, "core")
    core.reply("account", lambda request: ACCOUNTS[request.query["customer"]])
    fields = ("kind", "amount", "category")
    core.reply(
        "entries", lambda request: [dict(zip(fields, row, strict=True)) for row in ENTRIES[request.query["account"]]]
    )
    return core


@pytest.fixture
def core(bank):
    bank.add("core", CORE, personal={"holder": "Name"})
    return fake_core(bank)


def ask(bank, code=ASKED):
    return bank.toolbox(user="maria").ask("What has c-417 spent on fuel?", model=ScriptedModel(code))


def save(bank, answer, *drafts, name="spending"):
    saved = bank.router.propose_workflow(answer, name=name, model=ScriptedModel(*drafts))
    bank.approved(saved)
    return saved


def onboard_body(bank, code, *operations, actor=None):
    workflow = {"workflowId": "run", "x-python": code, "x-operations": operations}
    document = {"arazzo": "1.0.1", "info": {"title": "Flow", "version": "1"}, "workflows": [workflow]}
    return bank.router.onboard(bank.write("flow.arazzo.json", document), name="flow", actor=actor)


def test_a_saved_question_is_answered_for_another_customer_by_one_call_with_no_model(bank, core, cli):
    answer = ask(bank)
    assert answer.answer == "Maria Okafor spent 42.75."
    model = ScriptedModel(GOOD)
    saved = bank.router.propose_workflow(answer, name="spending", model=model)

    assert len(core.requests) == 2
    assert "Okafor" not in model.prompts[0]
    assert saved.operations == ("core/account", "core/entries")
    assert not any(value in saved.document for value in ("c-417", "acc-9001", "Maria", "Fuel", "42.75"))
    with refused("unknown_operation"):
        bank.tools.call_api(saved.operation, saved.example)
    shown = cli("review", "show", saved.proposal)[1]
    assert all(line.strip() in shown for line in saved.code.splitlines())
    assert 'uses[1]: "core/entries"' in shown

    bank.approved(saved)
    bank.restart()
    fake_core(bank)
    tools = bank.toolbox(user="tom")
    result = tools.call_api("spending/run", {"customer": "c-552", "category": "Books"})
    assert result.data == {"answer": "Tom Lindqvist spent 10.15."}
    assert tools.find("what a customer spent in a category").candidates[0].operation.id == "spending/run"
    with refused("invalid_arguments", "category"):
        tools.call_api("spending/run", {"customer": "c-552"})


def test_a_model_that_calls_a_saved_workflow_gets_tokens(bank, core):
    save(bank, ask(bank), GOOD)
    code = 'reply = call_api("spending/run", {"customer": "c-552", "category": "Fuel"})["data"]\nprint(reply)'
    model = ScriptedModel(code, 'final_answer(reply["answer"])')
    assert bank.toolbox(user="tom").ask("And c-552?", model=model).answer == "Tom Lindqvist spent 61.00."
    assert "Lindqvist" not in model.prompts[-1]


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ('account["id"]', '"acc-9001"', "holds a value"),
        ('account["id"]', '"ac" + "c-9" + "0" + "01"', "holds a value"),
        ("{account['holder']}", "Maria Okafor", "holds a value"),
        ("a customer spent", "Okafor spent", "holds a value"),
        ("{total}", "42.75", "holds a value"),
        ("== category", '== "Fuel" and category', "holds a value"),
        ("    return", '    spare = "[Name:0123456789ab]"\n    return', "holds a value"),
        ("{total}", "{total + 1}", "not the run's answer"),
        ('"core/entries"', '"core/other"', "may call only"),
        ('account["id"]', "customer", "other arguments"),
        ('row["kind"]', 'row["sort"]', "KeyError"),
        ("category: str", "category", "one of the types"),
        ("== category", "!= None", "never used"),
        ("def run", "deff run", "not valid Python"),
    ],
)
def test_the_model_is_told_why_a_function_is_refused_and_tries_again(bank, core, old, new, reason):
    model = ScriptedModel(GOOD.replace(old, new), GOOD)
    assert bank.router.propose_workflow(ask(bank), name="spending", model=model).tries == 2
    assert reason in model.prompts[1].rpartition("It was refused.")[2]
    assert len(core.requests) == 2


def test_a_constant_answer_is_refused_and_a_computed_yes_or_no_is_not(bank, core):
    read = 'call_api("core/account", {"customer": customer})["data"]["status"]'
    answer = ask(bank, f'customer = "c-417"\nfinal_answer({read} == "Frozen")')
    draft = (
        'def run(customer: str):\n    "Say if it is blocked."\n    status = {}\n    return {}\nrun(customer="c-417")'
    )

    with refused("agent_failed", "3 tries", "stays the same"):
        save(bank, answer, *[draft.format(read, "False")] * 3)
    assert not bank.router.review.list()
    save(bank, answer, draft.format(read, 'status == "Frozen"'))
    assert bank.tools.call_api("spending/run", {"customer": "c-552"}).data == {"answer": True}


def test_a_result_cannot_be_passed_in_as_an_input(bank, core):
    draft = GOOD.replace("category: str", "category: str, known: str").replace("{total}", "{known}")
    with refused("agent_failed", "`known` is a result"):
        save(bank, ask(bank), *[draft.replace('"Fuel")', '"Fuel", known="42.75")')] * 3)


def test_a_saved_payment_is_checked_without_being_sent_and_may_not_be_doubled(bank, core):
    answer = ask(bank, 'call_api("core/pay", {"body": {"amount": Decimal("55.10")}})\nfinal_answer("Sent.")')
    pay = '    call_api("core/pay", {"body": {"amount": amount}})\n'
    head, tail = 'def run(amount: Decimal):\n    "Pay."\n', '    return "Sent."\nrun(amount=Decimal("55.10"))'
    assert save(bank, answer, head + pay * 2 + tail, head + pay + tail).tries == 2
    assert len(core.received("pay")) == 1
    assert bank.tools.describe("spending/run").effect == "write"
    bank.tools.call_api("spending/run", {"amount": Decimal("8.20")})
    assert b"8.20" in core.received("pay")[1].body


def test_what_cannot_be_saved_is_refused_before_a_model_is_asked(bank, core):
    answer = ask(bank)
    with refused("conflict", "core"):
        save(bank, answer, name="core")
    with refused("invalid_arguments", "customer's"):
        save(bank, answer, name="okafor-spending")
    with refused("invalid_arguments", "lower-case"):
        save(bank, answer, name="flows/spending")
    with refused("invalid_arguments", "not kept"):
        save(bank, replace(answer))
    with refused("invalid_arguments", "answered"):
        save(bank, ask(bank, 'decline("No.")'))
    with refused("invalid_arguments", "no call"):
        save(bank, ask(bank, 'final_answer("Hello.")'))


def test_saving_again_replaces_the_workflow_after_another_review(bank, core):
    answer = ask(bank)
    save(bank, answer, GOOD)
    assert save(bank, answer, GOOD).proposal is None
    changed = bank.router.propose_workflow(answer, name="spending", model=ScriptedModel(GOOD.replace("rows", "lines")))
    (item,) = bank.router.review.show(changed.proposal).items
    assert item.level == "review"
    assert any("for row in lines" in change.message for change in item.changes)


def test_a_body_cannot_call_what_it_does_not_declare_or_catch_the_refusal(bank, core):
    code = (
        'def run():\n    try:\n        call_api("core/" + "pay", {"body": {}})\n    except Exception:\n        return 1'
    )
    onboard_body(bank, code, "core/account")
    with refused("invalid_spec", "core/pay", "x-operations"):
        bank.toolbox().call_api("flow/run")
    assert not core.requests


def test_a_body_that_waits_for_approval_carries_on_in_another_process_and_pays_once(bank):
    held = 'forbid (principal, action == Action::"call_unattended", resource in Api::"core")'
    held += ' when { resource.effect == "write" };'
    bank.prod(EVERYONE, f'@id("held") {held}', core=CORE)
    core = bank.provider("core").answers(reply(ACCOUNTS["c-417"]), reply({"id": "p-1"}))
    code = """
import random, uuid
from datetime import datetime
def run():
    account = call_api("core/account", {"customer": "c-417"}, select="id")["data"]
    body = {"from": account, "id": uuid.uuid4().hex, "at": datetime.now().isoformat(), "n": random.randint(1, 10**9)}
    return {"payment": call_api("core/pay", {"body": body})["data"]["id"]}
"""
    bank.approved(onboard_body(bank, code, "core/account", "core/pay", actor="admin"))
    with refused("approval_required") as waiting:
        bank.tools.call_api("flow/run")
    bank.restart()
    bank.clock.advance(minutes=5)
    bank.router.approve(waiting.value.approval_id, actor="reviewer")

    assert bank.tools.resume(waiting.value.approval_id).data == {"payment": "p-1"}
    assert bank.tools.resume(waiting.value.workflow_run).repeated
    assert [request.path for request in core.requests] == ["/account", "/payments"]
    assert (core.requests[1].json["from"], core.requests[1].json["at"]) == ("acc-9001", "2031-03-04T12:00:00")


def test_a_saved_call_of_a_capability_reaches_only_the_providers_that_were_reviewed(bank):
    first = bank.add_quotes("first").answers(reply({"c": 187.5, "t": 1700000000}))
    code = 'call_api("PriceTick", {"ticker": ticker})["data"]["price"]'
    answer = ask(bank, f'ticker = "ACME"\nfinal_answer({code})')
    saved = save(bank, answer, f'def run(ticker: str):\n    "Give a price."\n    return {code}\nrun(ticker="ACME")')
    assert saved.operations == ("first/quote",)
    result = bank.tools.call_api("spending/run", {"ticker": "INIT"})
    assert (result.data, result.writes) == ({"answer": Decimal("187.5")}, ())
    assert first.requests[-1].query == {"symbol": "INIT"}

    second = bank.add_quotes("second")
    with refused("invalid_spec", "second/quote"):
        bank.tools.call_api("spending/run", {"ticker": "INIT"})
    assert not second.requests


def test_a_body_reads_further_pages(bank):
    paging = {"style": "cursor", "items": "rows", "argument": "after", "next": "after", "max_pages": 1}
    paths = {"/rows": {"get": operation("rows", parameter("after"))}}
    bank.add("core", paths, pagination=paging).answers(reply({"rows": [1, 2], "after": "x"}), reply({"rows": [4]}))
    code = """
def run():
    first = call_api("core/rows")
    return sum(first["data"]["rows"] + call_api("core/rows", continue_from=first["next"])["data"]["rows"])
"""
    onboard_body(bank, code, "core/rows")
    result = bank.tools.call_api("flow/run")
    assert (result.data, result.complete) == ({"answer": 7}, True)


def test_a_fault_in_a_body_names_its_line_and_quotes_no_reply(bank, core):
    code = (
        'def run():\n    reply = call_api("core/account", {"customer": "c-417"})\n    int(reply["data"]["holder"][:9])'
    )
    onboard_body(bank, code, "core/account")
    with refused("invalid_spec", "ValueError on line 3") as failure:
        bank.tools.call_api("flow/run")
    assert "Maria" not in str(failure.value.to_dict())


def test_a_saved_search_by_name_works_on_tokens_and_on_real_values(bank, core):
    read = 'call_api("core/account", {"customer": customer})["data"]'
    result = f'{{"holds": bool(matches([{read}["holder"]], words)), "status": {read}["status"]}}'
    model = ScriptedModel(f'customer, words = "c-417", "Okafor"\nfinal_answer({result})')
    answer = bank.tools.ask("Is c-417 held by Okafor, and in use?", model=model)
    draft = f'def run(customer: str, words: str):\n    "Check who holds it."\n    return {result}\n'
    draft += 'run(customer="c-417", words="Okafor")'
    save(bank, answer, draft)
    assert bank.tools.call_api("spending/run", {"customer": "c-552", "words": "tom"}).data == {
        "holds": True,
        "status": "Frozen",
    }


def test_the_command_proposes_an_answer(bank, core, cli, monkeypatch):
    bank.provider("core").answers(
        reply(ACCOUNTS["c-417"]), reply([{"kind": "Debit", "amount": "9.99", "category": "Fuel"}])
    )
    model = ScriptedModel(ASKED, GOOD)
    monkeypatch.setattr("router.agent.models.build_model", lambda *_: model)
    monkeypatch.setenv("ROUTER_AGENT_MODEL", "scripted")
    status, output, errors = cli("ask", "What has c-417 spent on fuel?", "--propose", "spending")
    assert (status, output.strip()) == (0, "Maria Okafor spent 9.99.")
    assert f"spending/run waits for review: `router review show {bank.router.review.list()[0].id}`" in errors


class Crash(BaseException):
    pass


def test_a_body_that_dies_after_a_write_is_carried_on_without_repeating_it(bank, core):
    def crash(_):
        raise Crash

    code = """
import uuid
def run():
    call_api("core/pay", {"body": {"id": str(uuid.uuid4())}})
    return call_api("core/account", {"customer": "c-417"})["data"]["status"]
"""
    onboard_body(bank, code, "core/account", "core/pay")
    core.reply("account", crash, times=1)
    with pytest.raises(Crash):
        bank.tools.call_api("flow/run")
    bank.restart()
    bank.clock.advance(hours=1)
    later = fake_core(bank)

    (run,) = bank.router.workflows.run_due()
    assert bank.tools.resume(run.id).data == {"answer": "Open"}
    assert [request.operation for request in core.requests + later.requests] == ["pay", "account", "account"]
