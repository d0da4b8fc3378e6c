"""Limits on the money that writes move, in the settings and in the reviewed catalog, and the report of it."""

import json
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from router import Caller, RouterError
from router.model.runs import directed_by_a_model
from router.transport import Transport
from tests.support.bank import EVERYONE, PAY, operation, refused
from tests.support.provider import hang_up, reply
from tests.support.server import serving

FACTS = {
    "amount": {"money": "body.amount", "currency": "body.currency", "optional": True},
    "payee": {"string": "body.to", "optional": True},
}
ABOVE_1000 = """@id("large") forbid (principal, action == Action::"call_unattended", resource)
when { context.facts has amount && context.facts.amount.value.greaterThan(decimal("1000.0")) };"""


def limit(per="agent", amount="2000 GBP/day", **more):
    keys = {"per": per, "amounts": [amount], **more}
    return "[[limits]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())


def serve(bank, settings, **manifest):
    bank.configure(f"{settings}\n[gateway]\nretries = 1\nbreaker_failures = 100")
    return bank.add("bank", PAY, facts=FACTS, **manifest)


def body(amount, currency="GBP", to="GB11"):
    given = {"amount": amount and str(amount), "currency": currency, "to": to}
    return {"body": {name: value for name, value in given.items() if value is not None}}


def pay(tools, amount, currency="GBP", to="GB11", name="bank/pay", **options):
    """Return `ok`, or the error's code."""
    try:
        tools.call_api(name, body(amount, currency, to), **options)
    except RouterError as error:
        return error.code
    return "ok"


def has_room_for(tools, amount):
    """Say whether exactly this much is left."""
    asks = [tools.dry_run("bank/pay", body(Decimal(amount) + more)).needs_approval for more in (0, Decimal("1e-4"))]
    return asks == [False, True]


def approved(bank, amount, *mentions):
    with refused("approval_required", *mentions) as caught:
        bank.tools.call_api("bank/pay", body(amount))
    bank.router.approvals.approve(caught.value.approval_id, actor="boss")
    return caught.value.approval_id


def moved(bank, **options):
    rows = bank.router.compliance.payments(**options)
    return [(row.currency, row.applied, row.applied_payments, row.unknown, row.unknown_payments) for row in rows]


def test_payment_beyond_the_total_waits_and_counts_once_approved(bank):
    provider = serve(bank, limit() + limit(amount="5000 GBP/week"))
    assert [pay(bank.tools, 999) for _ in range(3)] == ["ok", "ok", "approval_required"]
    bank.restart()
    assert has_room_for(bank.tools, 2)
    assert has_room_for(bank.toolbox("other"), 2000)

    approval = approved(bank, 2500, "would exceed the limit of 2000 GBP/day per agent")
    result = bank.tools.resume(approval)

    assert len(provider.requests) == 3
    assert bank.router.compliance.replay(result.audit_id).verdict == "same"
    bank.clock.advance(hours=23, minutes=59)
    assert pay(bank.tools, "0.01") == "approval_required"
    bank.clock.advance(minutes=1)
    assert has_room_for(bank.tools, 502)


def test_denying_limit_stops_an_approved_payment_and_asks_nobody(bank):
    serve(bank, limit(amount="100 GBP/day") + limit(amount="500 GBP/day", beyond="deny"))
    first, second = approved(bank, 300), approved(bank, 301)
    bank.tools.resume(first)

    for call in (bank.tools.call_api, bank.tools.dry_run):
        with refused("denied", "500 GBP/day per agent"):
            call("bank/pay", body(201))
    with refused("denied", "500 GBP/day per agent") as caught:
        bank.tools.resume(second)
    assert bank.router.compliance.replay(caught.value.audit_id).verdict == "same"
    assert [denial.by for denial in bank.router.compliance.denials()] == ["router", "router"]
    bank.clock.advance(hours=23)
    assert pay(bank.tools, 200) == "approval_required"


def test_one_approval_serves_both_policy_and_the_total(bank):
    provider = serve(bank, limit() + limit(amount="9000 GBP/day", beyond="deny"))
    bank.router.policy.load(bank.write("rules.cedar", EVERYONE + ABOVE_1000))

    bank.tools.resume(approved(bank, 3000, "large", "2000 GBP/day"))

    assert (pay(bank.tools, 6001), len(provider.requests)) == ("denied", 1)


def test_sixteen_threads_on_two_replicas_fill_the_total_exactly(bank):
    provider = serve(bank, limit(beyond="deny") + limit("payee", "9000 GBP/day"))
    replicas = [router.toolbox(Caller(agent="advisor")) for router in (bank.router, bank.open())]

    with ThreadPoolExecutor(16) as pool:
        codes = list(pool.map(lambda n: pay(replicas[n % 2], 100), range(48)))

    assert (codes.count("ok"), codes.count("denied"), len(provider.requests)) == (20, 28, 20)


def test_retries_and_repeats_count_once(bank):
    provider = serve(bank, limit(), idempotency_header="Idempotency-Key")
    provider.answers(hang_up, hang_up, reply({}, 400), reply({}))

    codes = [pay(bank.tools, 1500, idempotency_key="k") for _ in range(2)]
    assert has_room_for(bank.tools, 500)
    codes += [pay(bank.tools, 1500, idempotency_key="k") for _ in range(2)]

    assert codes == ["outcome_unknown", "outcome_unknown", "ok", "ok"]
    assert has_room_for(bank.tools, 500)
    assert moved(bank) == [("GBP", 1500, 1, 0, 0)]
    bank.clock.advance(days=1)
    assert has_room_for(bank.tools, 2000)


def test_refused_or_unsent_payment_gives_its_room_back(bank):
    provider = serve(bank, limit(), idempotency_header="Idempotency-Key")
    bank.add("locked", PAY, facts=FACTS, credential="env:TOTALS_UNSET", auth="bearer")
    provider.answers(reply({}, 422), reply({}, 429, {"Retry-After": "1"}), reply({}))

    assert pay(bank.tools, 2000, name="locked/pay") == "credential_unavailable"
    assert [pay(bank.tools, 1200) == "ok" for _ in range(2)] == [False, True]
    assert has_room_for(bank.tools, 800)
    assert moved(bank) == [("GBP", 1200, 1, 0, 0)]


@pytest.mark.parametrize("applied", [True, False])
def test_unknown_outcome_and_crash_count_until_they_are_reconciled(bank, monkeypatch, applied):
    def crash(*_, **__):
        raise SystemExit

    serve(bank, limit()).answers(hang_up)
    assert pay(bank.tools, 700) == "outcome_unknown"
    bank.clock.advance(days=3)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Transport, "send", crash)
        pay(bank.tools, 800)
    bank.clock.advance(hours=1)
    assert has_room_for(bank.tools, 500)
    assert moved(bank, period="month") == [("GBP", 0, 0, 1500, 2)]

    for record in list(bank.router.audit.unsettled()):
        bank.router.audit.reconcile(record.call_id, applied=applied, reason="asked the bank")

    assert has_room_for(bank.tools, 1200 if applied else 2000)
    assert moved(bank, period="month") == ([("GBP", 1500, 2, 0, 0)] if applied else [])


def test_amounts_are_converted_and_a_negative_one_makes_no_room(bank):
    serve(bank, limit() + "[exchange_rates]\nGBP = 1.25\nUSD = 1")

    assert [pay(bank.tools, 1000, "usd"), pay(bank.tools, -500)] == ["ok", "ok"]
    assert has_room_for(bank.tools, 700)


def test_huge_approved_payments_do_not_overflow_the_count(bank):
    serve(bank, limit())
    for _ in range(10):
        bank.tools.resume(approved(bank, 9 * 10**13))

    assert pay(bank.tools, 1) == "approval_required"


@pytest.mark.parametrize(("beyond", "code"), [("approval", "approval_required"), ("deny", "denied")])
def test_payment_that_cannot_be_counted_fails_closed(bank, beyond, code):
    provider = serve(bank, limit("payee", beyond=beyond) + "[exchange_rates]\nGBP = 1\nXXX = 1")
    cases = {"no amount": body(None), "its currency": body(1, None), "convert": body(1, "JPY")}

    for words, arguments in [*cases.items(), ("no payee", body(1, to=None)), ("no payee", body(1, to=" - "))]:
        with refused(code, words):
            bank.tools.call_api("bank/pay", arguments)
    assert provider.requests == []


def test_payee_is_one_whatever_its_spelling_or_agent_and_is_not_stored(bank):
    serve(bank, limit("payee"))
    assert pay(bank.tools, 1500, to="GB29 NWBK 6016") == "ok"

    assert pay(bank.toolbox("other"), 501, to="gb29-nwbk\u200b6016") == "approval_required"
    assert pay(bank.tools, 2000, to="GB30") == "ok"
    bank.restart()
    assert not any(b"nwbk" in file.read_bytes().lower() for file in bank.home.glob("*.db*"))


def test_leaving_out_the_run_or_the_user_sheds_no_limit(bank):
    serve(bank, limit("run", "100 GBP") + limit("user", "250 GBP/day"))
    runs = [bank.router.toolbox(Caller(agent="advisor"), run_id=run_id) for run_id in (None, "a", "b")]

    codes = [pay(tools, 100) for tools in runs for _ in range(2)]

    assert codes == ["ok", "approval_required", "ok", *["approval_required"] * 3]
    assert pay(bank.toolbox(user="ann"), 100) == "ok"


def test_plans_without_a_run_share_one_total_and_resume_after_approval(bank):
    provider = serve(bank, limit("run", "100 GBP"))
    first, second = (bank.tools.execute(bank.tools.plan(["bank/pay"], body(amount))) for amount in (60, 70))
    assert (first.complete, [problem.code for problem in second.problems]) == (True, ["approval_required"])

    bank.router.approvals.approve(second.problems[0].approval_id, actor="boss")

    assert bank.tools.execute(second).complete
    assert len(provider.requests) == 2


def test_denied_payment_goes_to_no_provider_that_would_not_count_it(bank):
    bank.configure(limit(beyond="deny"))
    facts = {"amount": {"money": "symbol", "currency": "'GBP'"}}
    bank.add_quotes("a", effect="write", facts=facts, cost_per_request="0.01 USD")
    uncounted = bank.add_quotes("b", effect="write", cost_per_request="0.02 USD")

    for call in (bank.tools.call_api, bank.tools.dry_run):
        with refused("denied", "2000 GBP/day"):
            call("PriceTick", {"ticker": "2001"})
    assert uncounted.requests == []


@pytest.mark.slow
def test_auditor_gets_the_report_over_rest_on_the_record(bank):
    serve(bank, "")
    pay(bank.tools, "12.50")

    with serving(bank.router) as served:
        page = served.http.get("/v1/audit/reports/payments?period=year", headers=served.headers("auditor")).json()

    assert [(row["period"], Decimal(str(row["applied"]))) for row in page["items"]] == [("2031", Decimal("12.5"))]
    assert [record.actor for record in bank.records(kind="reveal")] == ["the-auditor"]


def test_model_that_meets_a_total_cannot_go_on_in_parts(bank):
    serve(bank, limit(beyond="deny"))
    with directed_by_a_model("chat"):
        assert [pay(bank.tools, amount) for amount in (2001, 1000)] == ["denied", "approval_required"]


def test_consent_and_its_payment_count_once(bank):
    bank.configure(limit())
    paths = {**PAY, "/consents": {"post": operation("consent", body=True)}}
    bank.add("bank", paths, facts=FACTS, operations={"consent": {"delivers": "PaymentConsent"}})

    assert [pay(bank.tools, 1500, name=name) for name in ("bank/consent", "bank/pay")] == ["ok", "ok"]
    assert has_room_for(bank.tools, 500)
    assert moved(bank) == [("GBP", 1500, 1, 0, 0)]


def test_report_groups_payments_and_counts_the_erased_ones(bank, cli):
    serve(bank, limit(api="bank"))
    for user, amount in (("ann", "10.10"), ("ann", "0.20"), ("bob", 1900)):
        pay(bank.toolbox(user=user), amount)
    bank.router.audit.erase(user="bob", reason="asked")

    status, output, _ = cli("audit", "report", "payments", "--period", "month", "--format", "csv")

    rows = ["2031-03,advisor,ann,bank,GBP,10.30,2,0,0,0", "2031-03,advisor,bob,bank,,,1,,0,1"]
    assert (status, output.replace('"', "").splitlines()[1:]) == (0, rows)
    assert has_room_for(bank.tools, "89.70")
    with refused("invalid_arguments", "month"):
        moved(bank, period="fortnight")


def test_reviewed_limits_reach_every_replica_and_roll_back(bank, cli):
    bank.prod(EVERYONE, settings=limit("payee", "1500 GBP/day"), bank=(PAY, {"facts": FACTS}))
    other, before = bank.open().toolbox(Caller(agent="advisor")), bank.router.review.history()[0].number
    text = limit(amount="100 GBP/day", rate_limits=["2/day"])

    proposed = bank.router.limits.load(bank.write("mine.toml", text), actor="admin")
    assert '+amounts = ["100 GBP/day"]' in cli("review", "show", proposed.proposal)[1]
    assert has_room_for(other, 1500)
    bank.approved(proposed)

    assert [pay(other, amount) for amount in (60, 60, 20, 20)] == ["ok", "approval_required", "ok", "rate_limited"]
    assert cli("limits", "show")[1].strip() == text.strip()
    assert bank.records(kind="publish")[-1].details["limits_hash"]
    bank.approved(bank.router.review.rollback(to=before, actor="admin"))
    assert has_room_for(other, 1420)


def test_apply_takes_the_limits_from_the_folder(bank):
    folder = bank.source("bank", PAY, facts=FACTS).parents[1]
    file = bank.write("apis/limits.toml", limit() + limit(api="bnak"))
    assert "'bnak' does nothing" in bank.router.apply(folder).warnings[0]
    assert has_room_for(bank.tools, 2000)

    file.unlink()

    assert [(item.kind, item.level) for item in bank.router.apply(folder).items] == [("limits", "breaking")]
    assert pay(bank.tools, 5000) == "ok"


def test_faulty_limits_are_refused(bank):
    faults = {
        "needs a window": limit(amount="5 GBP"),
        "only `amounts`": limit("payee", rate_limits=["1/day"]),
        "unknown key": "[pools]",
        "cannot be read": "[[limits",
    }
    for words, text in faults.items():
        with refused("invalid_settings", words):
            bank.router.limits.load(bank.write("limits.toml", text))


def test_doctor_names_what_totals_cannot_count(bank, cli):
    bank.add("bank", PAY, facts={"amount": {"money": "body.amount", "currency": "'XXX'"}})
    bank.add("wires", {**PAY, "/notes": {"post": operation("note")}})

    _, _, warnings = cli("limits", "load", str(bank.write("limits.toml", limit("payee") + limit(api="wires"))))
    output = " ".join(cli("doctor")[1].split())

    assert "Nothing counts towards the limit of 2000 GBP/day per agent on wires" in warnings
    for words in ("no total counts them: wires/pay.", "without a currency", "without a payee"):
        assert words in output
