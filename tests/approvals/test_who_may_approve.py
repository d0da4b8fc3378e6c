"""Policy decides who may approve a payment, a catalog change or a policy change, and how many people it takes."""

import json
from contextlib import ExitStack, suppress
from decimal import Decimal

import pytest

from router import Caller, Router, RouterError
from router.adapters import Dispatcher
from router.policy.approving import ApprovalRules, Subject
from router.policy.rules import parse
from tests.support.bank import EVERYONE, EXAMPLES, PAY, QUOTE, refused
from tests.support.models import ScriptedModel
from tests.support.server import form_token, serving, sign_in

ATTENDED = 'forbid (principal, action == Action::"call_unattended", resource);'
EXAMPLE = (EXAMPLES / "approvers.cedar").read_text()
APPROVE = 'action == Action::"approve"'
FACTS = {
    "amount": {"money": "body.amount", "currency": "body.currency", "optional": True},
    "payee": {"string": "body.to"},
}
CALLER = Caller(agent="advisor", user="u17")
JUNIOR, SENIOR = {"roles": {"junior"}}, {"roles": {"senior"}}


def rule_with(bank, rules=EXAMPLE, settings=""):
    bank.prod(EVERYONE, ATTENDED, rules, settings=settings, pay=(PAY, {"facts": FACTS, "owner": "Treasury"}))
    return bank.router.approvals


def ask(bank, amount="5000000", currency="GBP", **options):
    money = {"amount": Decimal(amount), "currency": currency} if amount else {}
    with refused("approval_required") as caught:
        bank.router.toolbox(CALLER).call_api("pay/pay", {"body": {**money, "to": "Okafor"}}, **options)
    return caught.value.approval_id


def propose_rules(bank, rules):
    return bank.router.policy.load(bank.write("next.cedar", rules), actor="admin")


def test_a_large_payment_takes_two_seniors_and_the_record_names_both(bank):
    approvals, held = rule_with(bank), ask(bank)

    with refused("denied", "no rule permits approve"):
        approvals.approve(held, actor="jo", **JUNIOR)
    with refused("denied", "made for them"):
        approvals.approve(held, actor="U17", **SENIOR)
    first = approvals.approve(held, actor="sam", **SENIOR)
    for again in ({"actor": "SAM"}, {"actor": "desk", "user": "sam"}):
        with refused("denied", "counts once"):
            approvals.approve(held, **again, **SENIOR)
    with refused("approval_required"):
        bank.router.toolbox(CALLER).resume(held)
    bank.restart()
    second = bank.router.approve(held, actor="sue", **SENIOR)
    result = bank.router.toolbox(CALLER).resume(held)

    assert (first.state, first.still_needed, second.state, second.still_needed) == ("pending", 1, "approved", 0)
    assert [consent.actor for consent in second.approved_by] == ["sam", "sue"]
    outcomes = [record.outcome for record in bank.records(kind="approval")]
    assert outcomes == ["denied", "denied", "partly_approved", "denied", "denied", "approved"]
    assert bank.records(kind="intent")[0].details["approvers"] == ["sam", "sue"]
    story = str([chapter.sentences for chapter in bank.router.compliance.explain(result.audit_id).chapters])
    for words in ("given by sam and sue", "It needed 1 more", "jo may not decide this"):
        assert words in story


@pytest.mark.parametrize(
    ("amount", "currency", "may"),
    [
        ("10000", "GBP", True),
        ("10000.00001", "GBP", False),
        ("5", "JPY", False),
        ("-5", "GBP", False),
        (None, "", False),
    ],
)
def test_what_a_junior_may_approve(bank, amount, currency, may):
    approvals, held = rule_with(bank), ask(bank, amount, currency)

    with suppress(RouterError):
        approvals.approve(held, actor="jo", **JUNIOR)

    assert approvals.show(held, actor="jo").state == ("approved" if may else "pending")
    assert may or approvals.approve(held, actor="sam", **SENIOR).still_needed == 1


LARGE = 'context.facts has amount && context.facts.amount.currency == "GBP"'
LARGE += ' && context.facts.amount.value.greaterThan(decimal("100.0"))'


@pytest.mark.parametrize(
    "rules",
    [
        f'forbid (principal, {APPROVE}, resource) when {{ {LARGE} }} unless {{ principal in Role::"senior" }};',
        f'permit (principal, {APPROVE}, resource) when {{ resource.kind == "payment" }} unless {{ {LARGE} }};'
        f'permit (principal in Role::"senior", {APPROVE}, resource);',
    ],
)
def test_an_unreadable_amount_passes_no_rule_on_amounts(bank, rules):
    approvals, held = rule_with(bank, rules), ask(bank, None)

    with refused("denied", "its amount cannot be read"):
        approvals.approve(held, actor="jo")

    assert approvals.approve(held, actor="sam", **SENIOR).state == "approved"
    assert approvals.approve(ask(bank, "100"), actor="jo").state == "approved"


def test_any_permitted_person_rejects_and_a_new_request_starts_afresh(bank):
    approvals, held = rule_with(bank), ask(bank)
    approvals.approve(held, actor="sam", **SENIOR)

    with refused("denied", "may not decide"):
        approvals.reject(held, actor="jo", reason="No", **JUNIOR)
    approvals.reject(held, actor="sue", reason="Unknown payee", **SENIOR)

    with refused("denied", "rejected already"):
        approvals.approve(held, actor="sid", **SENIOR)
    again = approvals.show(ask(bank), actor="sam")
    assert (again.approved_by, [earlier.reason for earlier in again.rejected_before]) == ((), ["Unknown payee"])


def test_a_policy_change_is_judged_by_the_rules_in_force_and_earlier_approvals_by_the_new(bank):
    approvals, held, review = rule_with(bank), ask(bank), bank.router.review
    approvals.approve(held, actor="sam", **SENIOR)
    risk = f'@approvers("2") permit (principal in Role::"risk", {APPROVE}, resource);'
    proposal = propose_rules(bank, EVERYONE + ATTENDED + risk).proposal

    with refused("denied", "no rule permits"):
        review.approve(proposal, actor="rita", roles={"risk"})
    with refused("denied", "no rule permits"):
        review.reject(proposal, actor="jo", reason="No", **JUNIOR)
    first = review.approve(proposal, actor="sam", **SENIOR)
    assert (first.proposal, first.still_needed, review.show(proposal).approved_by[0].actor) == (proposal, 1, "sam")
    assert review.approve(proposal, actor="sue", **SENIOR).revision == first.revision + 1

    assert bank.records(kind="review")[-1].details["approvers"] == ["sam", "sue"]
    later = approvals.approve(held, actor="rita", roles={"risk"})
    assert ([consent.actor for consent in later.approved_by], later.still_needed) == (["rita"], 1)


def test_a_change_needs_the_owner_of_each_api_as_it_is_and_as_it_would_be(bank):
    owners = 'resource has owner && principal.hasTag("team") && principal.getTag("team").contains(resource.owner)'
    rule_with(bank, f"permit (principal, {APPROVE}, resource) when {{ {owners} }};")
    review = bank.router.review
    proposal = bank.router.onboard(bank.source("pay", PAY, owner="Cards", allow_http=True), actor="admin").proposal

    with refused("denied"):
        review.approve(proposal, actor="lou", attributes={"team": "Loans"})
    assert review.approve(proposal, actor="cal", attributes={"team": "Cards"}).still_needed == 1
    assert review.approve(proposal, actor="cat", attributes={"team": "Cards"}).still_needed == 1
    assert review.approve(proposal, actor="tim", attributes={"team": "Treasury"}).proposal is None


def test_a_kind_that_no_rule_is_about_keeps_the_rule_of_one_other_person(bank):
    rule_with(bank)

    bank.prod(quotes=QUOTE)

    assert {api.name for api in bank.router.apis()} == {"pay", "quotes"}


def test_rules_that_let_nobody_approve_are_warned_of_and_can_be_replaced(bank):
    bank.prod(EVERYONE)
    review = bank.router.review
    only_payments = f'permit (principal, {APPROVE}, resource) when {{ resource.kind == "payment" }};'
    assert "any one approver can replace" in propose_rules(bank, only_payments).warnings[0]
    locked = propose_rules(bank, f"forbid (principal, {APPROVE}, resource);")
    assert "nobody approve policy changes" in locked.warnings[-1]
    bank.approved(locked)
    way_out = propose_rules(bank, EVERYONE).proposal
    api = bank.router.onboard(bank.source("quotes", QUOTE), actor="admin").proposal

    for proposal, actor, emergency in ((way_out, "sam", None), (way_out, "admin", "Locked"), (api, "sam", "Locked")):
        with refused("denied"):
            review.approve(proposal, actor=actor, emergency=emergency)
    review.approve(way_out, actor="sam", emergency="Locked out")

    assert bank.records(kind="review")[-1].details["emergency"] == "Locked out"
    assert review.approve(api, actor="sam").proposal is None


def test_rules_that_would_not_do_as_they_read_are_refused(bank):
    for rule, words in {
        f'@approvers("two") permit (principal, {APPROVE}, resource);': "a number from 1",
        f'@approver("2") permit (principal, {APPROVE}, resource);': "@approvers",
        f'@approvers("2") forbid (principal, {APPROVE}, resource);': "no effect",
        '@approvers("2") permit (principal, action, resource);': "no effect",
        f'forbid (principal, {APPROVE}, resource) when {{ resource.kind == "payments" }};': "never 'payments'",
        f'forbid (principal == Agent::"jo", {APPROVE}, resource);': "rule at",
        f"forbid (principal, {APPROVE}, resource) when {{ resource has ownr }};": "owner",
    }.items():
        with refused("invalid_policy", words):
            propose_rules(bank, rule)


def test_the_approver_sees_the_intent_which_is_personal(bank):
    approvals, held = rule_with(bank), ask(bank, "2500.10", intent="Rent for Zebedee")

    shown = approvals.show(held, actor="sam")

    assert (shown.amount, shown.payee, shown.intent) == ("2500.10 GBP", "Okafor", "Rent for Zebedee")
    assert "Zebedee" not in str([approvals.list(), bank.records()])
    bank.router.audit.erase(value="Zebedee", reason="Ticket 7", actor="dpo")
    assert approvals.show(held, actor="sam").intent is None


@pytest.mark.slow
def test_over_rest_and_in_the_console_roles_come_from_the_key_and_the_arguments_must_be_shown(bank):
    rule_with(bank, settings="[approvals]\nrequire_shown = true")
    held = ask(bank, intent="<b>Urgent</b>")
    with serving(bank.router) as served:
        http, route = served.http, f"/v1/approvals/{held}"
        junior = served.headers("approver", name="jo", caller_roles=["junior"])
        sam, sams_other = (served.headers("approver", name=name, user="sam", caller_roles=["senior"]) for name in "ab")

        assert "not been shown" in http.post(f"{route}/approve", headers=sam).text
        assert [http.get(route, headers=who).json()["payee"] for who in (junior, sam, sams_other)] == ["Okafor"] * 3
        assert [http.post(f"{route}/approve", headers=who).status_code for who in (junior, sam, sams_other)] == [
            403,
            200,
            403,
        ]
        sign_in(http, served.token("approver", name="sue", caller_roles=["senior"]))
        page = http.get(f"/console/review/calls/{held}")
        revealed = http.post(
            f"/console/review/calls/{held}/reveal", data={"csrf": form_token(page)}, follow_redirects=True
        )
        http.post(f"/console/review/calls/{held}", data={"csrf": form_token(page), "verdict": "approve"})

    assert "It needs 1 more" in page.text
    assert "5000000 GBP" in revealed.text
    assert "&lt;b&gt;Urgent" in revealed.text
    last = bank.records(kind="approval")[-1]
    assert (last.outcome, last.details["shown"], last.details["approvers"]) == ("approved", True, ["a (sam)", "sue"])


def test_an_agent_reads_its_own_approval_and_nobody_elses(bank):
    approvals, held = rule_with(bank), ask(bank)
    approvals.approve(held, actor="sam", **SENIOR)
    tools = bank.router.toolbox(CALLER)

    with serving(bank.router) as served:
        with Router.connect(served.url, served.token("agent", name="advisor", user="u17")) as remote:
            status = remote.toolbox().approval_status(held)
        another = served.token("agent", name="advisor", user="u18")
        with Router.connect(served.url, another) as remote, refused("not_found"):
            remote.toolbox().approval_status(held)

    assert status == tools.approval_status(held)
    assert (status.state, status.approvals, status.still_needed) == ("pending", 1, 1)
    approvals.reject(held, actor="sue", reason="Too much", **SENIOR)
    told = json.loads(Dispatcher(tools).call("approval_status", {"approval_id": held}).text)
    assert (told["state"], told["reason"]) == ("rejected", "Too much")
    assert Dispatcher(bank.toolbox("another", user="u17")).call("approval_status", {"approval_id": held}).failed


@pytest.mark.parametrize("is_remote", [False, True])
def test_within_ask_the_approver_sees_the_question_and_the_models_intent(bank, is_remote):
    approvals = rule_with(bank)
    model = ScriptedModel('call_api("pay/pay", {"body": {"to": "Okafor"}}, intent="The rent")', 'final_answer("Held")')

    with ExitStack() as stack:
        tools = bank.router.toolbox(CALLER)
        if is_remote:
            served = stack.enter_context(serving(bank.router))
            tools = stack.enter_context(Router.connect(served.url, served.token("agent"))).toolbox()
        tools.ask("Pay my landlord", model=model)

    shown = approvals.show(approvals.list()[0].id, actor="sam")
    assert (shown.question, shown.intent, shown.amount) == ("Pay my landlord", "The rent", None)


def test_from_the_terminal(bank, cli):
    rule_with(bank)
    held, proposal = ask(bank, intent="Rent\nAmount: 5 GBP"), propose_rules(bank, EVERYONE).proposal
    senior = ("--actor", "sam", "--role", "senior")

    shown = cli("approvals", "show", held, "--actor", "sam")[1].splitlines()

    assert [line for line in shown if line.startswith("Amount")] == ["Amount: 5000000 GBP"]
    assert "no rule permits approve" in cli("approvals", "approve", held, "--actor", "jo")[2]
    assert "It needs 1 more" in cli("approvals", "approve", held, *senior)[1]
    assert "It needs 1 more" in cli("approvals", "status", held, "--agent", "advisor", "--user", "u17")[1]
    assert "It needs 1 more" in cli("review", "approve", proposal, *senior)[1]
    assert "sam approved it" in cli("review", "show", proposal)[1]


def test_an_amount_beyond_what_policy_can_hold_is_refused_with_a_reason():
    rules = ApprovalRules(parse({"rules": f"permit (principal, {APPROVE}, resource);"}), "prod")
    facts = {"amount": {"amount": Decimal("1e30"), "currency": "GBP"}}

    permission = rules.permission(Caller(agent="sam"), Subject(kind="payment", name="pay/send", facts=facts))

    assert not permission.permits
    assert permission.reason == "the policy could not be evaluated: a value is out of range"
