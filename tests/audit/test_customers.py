"""The customer in the audit: listing, holds, erasure and the export for a subject access request."""

import json

import pytest

from router.adapters import Dispatcher
from router.exact import exactjson
from tests.support.bank import EVERYONE, PAY, operation, parameter, refused
from tests.support.models import ScriptedModel
from tests.support.provider import hang_up, reply
from tests.support.server import serving, signed_in

ANN, BOB = "cust-ann-71", "cust-bob-72"
PATHS = PAY | {
    "/profile": {"get": operation("profile", parameter("customerId"), parameter("year", kind="integer"))},
    "/account": {"get": operation("account", parameter("accountId"))},
    "/search": {"get": operation("search", parameter("name"), summary="Search customers")},
}
MANIFEST = {
    "customer": {"arguments": "customerId"},
    "idempotency_header": "Idempotency-Key",
    "operations": {
        "search": {"customer": {"reply": "customers[].id"}},
        "pay": {"customer": {"reply": "owner"}, "facts": {"amount": {"money": "body.amount", "currency": "'GBP'"}}},
    },
}
RULES = """
@id("watch") forbid (principal == Agent::"intern", action == Action::"call", resource);
@id("large") forbid (principal, action == Action::"call_unattended", resource)
when { context.facts has amount && context.facts.amount.value.greaterThan(decimal("100.0")) };
"""


@pytest.fixture
def crm(bank):
    bank.configure('[audit]\ncustomer_attribute = "customer"\n[gateway]\nretries = 0')
    bank.add("rates", {"/rates": {"get": operation("rates")}})
    provider = bank.add("crm", PATHS, **MANIFEST)
    bank.router.policy.load(bank.write("rules.cedar", EVERYONE + RULES))
    return provider


def kinds(bank, customer, **filters):
    return [(record.kind, record.outcome) for record in bank.records(customer=customer, **filters)]


def search(bank, crm, *ids, name="Smith"):
    crm.answers(reply({"customers": [{"id": one} for one in ids]}))
    return bank.tools.call_api("crm/search", {"name": name}).audit_id


def approved_payment(bank, crm):
    """A payment that waits, is approved, made and repeated. Only its reply names the customer."""
    crm.answers(reply({"owner": ANN}))
    for _ in range(2):
        with refused("approval_required") as caught:
            bank.tools.call_api("crm/pay", {"body": {"amount": "500", "to": "GB29NWBK6016"}}, idempotency_key="k")
    bank.router.approvals.approve(approval := caught.value.details["approval_id"], actor="officer")
    bank.tools.resume(approval)
    assert bank.tools.resume(approval).repeated


def test_arguments_name_the_customer_of_calls_and_refusals(bank, crm):
    bank.tools.call_api("crm/profile", {"customerId": BOB})
    bank.tools.call_api("crm/profile", {"customerId": ANN})
    with refused("denied"):
        bank.toolbox("intern").call_api("crm/profile", {"customerId": ANN})
    with refused("invalid_arguments"):
        bank.tools.call_api("crm/profile", {"customerId": ANN, "year": "last"})
    search(bank, crm, name=ANN)

    whole = [("intent", None), ("outcome", "ok"), ("refusal", "denied"), ("refusal", "invalid_arguments")]
    assert kinds(bank, ANN) == whole
    assert kinds(bank, ANN, last=2) == whole[2:]
    assert kinds(bank, ANN, after=bank.records(customer=ANN)[0].id, limit=1) == kinds(bank, ANN, outcome="ok")
    assert kinds(bank, ANN.upper()) == []
    assert bank.router.audit.verify().ok
    bank.restart()
    assert not any(ANN.encode() in file.read_bytes() for file in bank.home.glob("router.db*"))


def test_a_reply_brings_in_the_approval_and_the_repeats(bank, crm):
    approved_payment(bank, crm)

    waiting = [("refusal", "approval_required")] * 2
    assert kinds(bank, ANN) == [
        *waiting,
        ("approval", "approved"),
        ("intent", None),
        ("outcome", "ok"),
        ("repeat", None),
    ]


def test_a_reply_brings_in_the_tries_that_got_none(bank, crm):
    crm.answers(hang_up, hang_up, reply({"owner": ANN}))
    for _ in range(2):
        with refused("outcome_unknown"):
            bank.tools.call_api("crm/pay", {"body": {"amount": "5"}}, idempotency_key="k")
    bank.tools.call_api("crm/pay", {"body": {"amount": "5"}}, idempotency_key="k")

    assert kinds(bank, ANN, kind="outcome") == [("outcome", "unknown")] * 2 + [("outcome", "ok")]


@pytest.mark.parametrize("count", [3, 400])
def test_each_of_a_list_is_found(bank, crm, count):
    search(bank, crm, *range(count))

    assert len(kinds(bank, count - 1)) == len(kinds(bank, "0")) == 2
    assert kinds(bank, count) == []
    assert bank.router.audit.verify().ok


def test_the_attribute_names_the_customer_of_asks_finds_and_calls(bank, crm):
    tools = bank.toolbox(attributes={"customer": ANN})
    tools.find("search customers")
    tools.plan(["rates/rates"])
    tools.ask("Rates?", model=ScriptedModel('final_answer(call_api("rates/rates", {}))'))
    bank.tools.find("search customers")

    assert [kind for kind, _ in kinds(bank, ANN)][:3] == ["find", "plan", "ask"]
    assert [kind for kind, _ in kinds(bank, ANN)][-3:] == ["intent", "outcome", "answer"]
    assert len(bank.records(kind="find")) == len(kinds(bank, ANN, kind="find")) + 1


def test_erasure_reaches_stored_calls_and_leaves_others_findable(bank, crm):
    approved_payment(bank, crm)
    shared = search(bank, crm, ANN, BOB)
    own = bank.tools.call_api("crm/profile", {"customerId": BOB}).audit_id

    planned = bank.router.audit.erase(customer=ANN, dry_run=True)
    assert (planned.records, planned.stored_calls) == (6, 2)
    assert bank.router.audit.erase(customer=ANN, reason="request 1") == planned

    assert kinds(bank, ANN) == bank.records(value="GB29NWBK6016") == bank.records(value=ANN) == []
    assert {record.call_id for record in bank.records(customer=BOB)} == {shared, own}
    assert bank.router.audit.erase(customer=ANN, reason="again").records == 0
    assert bank.router.audit.verify().ok
    with refused("invalid_arguments", "repeats"):
        bank.router.audit.erase(customer=BOB, reason=f"asked by {BOB}")


def test_erasure_takes_the_tokens_of_the_customers_calls(bank):
    marked = {"customer": {"arguments": "customerId"}, "personal": {"name": "Name"}}
    bank.add("crm", PATHS, **marked).answers(reply({"name": "Ann Archer"}), reply({"name": "Bob Baker"}))
    dispatcher = Dispatcher(bank.tools)
    answers = [
        dispatcher.call("call_api", {"name": "crm/profile", "arguments": {"customerId": one}}) for one in (ANN, BOB)
    ]
    tokens = [json.loads(answer.text)["data"]["name"] for answer in answers]
    assert bank.tools.unmask(tokens) == ["Ann Archer", "Bob Baker"]

    bank.router.audit.erase(customer=ANN, reason="request 1")

    assert bank.tools.unmask(tokens) == [tokens[0], "Bob Baker"]


def test_a_hold_keeps_a_customers_calls_from_every_erasure(bank, crm):
    audit = bank.router.audit
    hold = audit.holds.add(customer=ANN, reason="case 1")
    approved_payment(bank, crm)
    search(bank, crm, ANN, BOB)
    bank.tools.call_api("crm/profile", {"customerId": BOB})

    with refused("denied", "case 1"):
        audit.erase(customer=ANN, reason="request 1")
    erased = audit.erase(customer=BOB, reason="request 2")
    assert (erased.records, erased.held) == (1, 2)
    erased = audit.erase(value="GB29NWBK6016", reason="request 3")
    assert (erased.records, erased.stored_calls) == (0, 0)
    bank.clock.advance(days=8 * 365)
    expired = audit.expire()
    assert (expired.records, expired.stored_calls, expired.held) == (0, 0, 6)

    assert (audit.holds.list(customer=ANN), audit.holds.list(customer=BOB)) == ([hold], [])
    assert ANN not in exactjson.text([hold, bank.records()])
    audit.holds.release(hold.id, reason="closed")
    assert audit.expire().records == 6


def test_the_export_discloses_no_other_customer(bank, crm):
    ann = bank.toolbox(user="clerk-9", attributes={"customer": ANN})
    ann.call_api("crm/profile", {"year": 2029})
    search(bank, crm, ANN, BOB, name="Bobson")
    ann.ask("Who?", model=ScriptedModel(f'call_api("crm/profile", {{"customerId": "{BOB}"}})\nfinal_answer("Bobson")'))

    export = bank.router.compliance.subject_access(ANN, reason="request 1")

    assert [record.id for record in export.records] == [record.id for record in bank.records(customer=ANN)]
    assert export.records[0].values["arguments"] == {"year": 2029}
    assert {"intent", "answer"} <= {record.kind for record in export.records if record.withheld}
    assert [word for word in (BOB, "Bobson", "clerk-9") if word in exactjson.text(export)] == []
    assert export.not_covered[0].endswith("`customer`: crm (1 of 4 operations), rates.")
    assert bank.records(kind="reveal")


def test_a_value_and_an_outcome_find_the_call(bank, crm):
    crm.answers(reply(), reply(status=400), reply())
    paid = bank.tools.call_api("crm/pay", {"body": {"amount": "5", "to": "GB29NWBK6016"}}).audit_id
    with pytest.raises(Exception, match="400"):
        bank.tools.call_api("crm/pay", {"body": {"amount": "6", "to": "GB29NWBK6016"}})
    bank.tools.call_api("crm/pay", {"body": {"amount": "7", "to": "NWBK6016 GB29"}})

    assert [record.call_id for record in bank.records(value="GB29 NWBK 6016", outcome="ok")] == [paid]
    found = bank.router.compliance.records(value="GB29NWBK6016")
    assert [record.outcome for record in found] == [None, "ok", None, "invalid"]


def test_reach_says_who_can_move_money_with_keys_that_never_called(bank, crm, cli):
    keys = bank.router.keys
    for name, role in (("dormant", "agent"), ("intern", "agent"), ("reader", "auditor")):
        keys.create(name, roles=[role])
    keys.revoke(keys.create("gone", roles=["agent"])[0].id)

    rows = json.loads(cli("audit", "report", "reach", "--moves-money", "--json")[1])

    found = [(row["agent"], row["operation"], row["answer"]) for row in rows if row["source"] == "key"]
    assert found == [("dormant", "crm/pay", "needs_approval")]


def test_a_misspelt_argument_stops_the_onboarding(bank):
    with pytest.raises(Exception, match="`customer` reads `customerID`"):
        bank.add("crm", PATHS, customer={"arguments": "customerID"})


def test_the_commands_say_what_they_do_not_cover(bank, crm, cli):
    call = search(bank, crm, ANN)

    assert call in cli("audit", "subject-access", "--customer", ANN, "--reason", "request 1")[1]
    for command, says in (
        (["list"], call),
        (["erase", "--dry-run"], "of 2 records"),
        (["holds", "add", "--reason", "case 1"], "on customer #"),
    ):
        status, output, errors = cli("audit", *command, "--customer", ANN)
        assert (status, says in output, "rates." in errors) == (0, True, True)
    assert "case 1" in cli("audit", "holds", "list", "--customer", ANN)[1]


@pytest.mark.slow
def test_over_rest_and_in_the_console(bank, crm):
    call, other = search(bank, crm, ANN), search(bank, crm, BOB)
    with serving(bank.router) as served, signed_in(served, "auditor") as console:
        headers = served.headers("auditor", "admin")

        def post(path, **body):
            return served.http.post(f"/v1/audit/{path}", json=body, headers=headers)

        page = console.submit("/console/audit", page="/console/audit", customer=ANN)
        assert (call in page.text, other in page.text, ANN in str(page.url)) == (True, False, False)
        assert "does not cover" in page.text
        found = post("search", customer=ANN).json()
        assert [item["call_id"] for item in found["items"]] == [call, call] and found["not_covered"]
        assert len(post("subject-access", customer=ANN, reason="request 1").json()["records"]) == 2
        hold = post("holds", customer=ANN, reason="case 1").json()["hold"]
        assert served.http.get("/v1/audit/holds", headers=headers).json()["items"] == [hold]
        assert post("erase", customer=ANN, reason="request 2").status_code == 403
        post(f"holds/{hold['id']}/release", reason="closed")
        assert post("erase", customer=ANN, reason="request 2").json()["erasure"]["records"] == 2
