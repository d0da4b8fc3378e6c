"""What people are told of, in JSON and in a chat."""

import sqlite3
from contextlib import closing, suppress

import pytest

from router import RouterError
from tests.events.world import TERMS, ask, destination, heard, pay, serve
from tests.support.bank import PAY, QUOTE, operation, parameter, refused
from tests.support.provider import hang_up, reply


def chat(bank):
    return destination(bank, "chat", format="text")


def said(bank):
    return [one["text"] for one in heard(bank, name="chat")]


def quote(bank):
    with suppress(RouterError):
        bank.tools.call_api("quotes/quote", {"symbol": "A"})


def tamper(bank, *statements):
    bank.restart()
    with closing(sqlite3.connect(bank.home / "router.db")) as connection, connection:
        for statement in statements:
            connection.execute(statement)


def test_an_approval_and_its_decision_hold_no_personal_value_and_a_name_stays_text(bank):
    serve(bank, chat(bank))
    tools = bank.toolbox("`<!channel> @here [x](https://a.example)", user="user-77")
    approval = ask(bank, tools, idempotency_key="k")
    ask(bank, tools, idempotency_key="k")
    bank.router.approvals.reject(approval, actor="supervisor", reason="Okafor is unknown.")

    asked, decided = heard(bank)
    text = "\n".join(said(bank))

    assert (asked["approval"]["id"], decided["approval_id"], decided["decision"]) == (approval, approval, "rejected")
    assert decided["owner"] == "Payments" and "Okafor" not in f"{asked} {decided}"
    assert f"router approvals show {approval}" in text and "rejected by `supervisor`" in text
    assert [part for part in ("Okafor", "user-77", "<", "@", "://", "[", "``") if part in text] == []


@pytest.mark.slow
def test_a_held_change_reaches_its_present_owner_and_says_whether_it_breaks(bank):
    serve(bank, chat(bank) + destination(bank, "markets", owners="markets"), owners="payments")
    stricter = {"/payments": {"post": operation("pay", parameter("branch", required=True), body=True)}}
    source = bank.source("pay", stricter, allow_http=True, **TERMS | {"owner": "Someone else"})
    proposal = bank.router.onboard(source, actor="admin").proposal
    bank.router.review.reject(proposal, actor="reviewer", reason="No.")
    bank.prod(quotes=(QUOTE, {"owner": "Markets"}))

    held, decided = heard(bank)

    assert (held["event"], held["proposal"], held["breaking"]) == ("change_held", proposal, True)
    assert held["items"] == [{"kind": "api", "name": "pay", "owner": "Payments", "level": "breaking", "breaking": True}]
    assert (decided["event"], decided["decision"]) == ("change_decided", "rejected")
    assert [one["breaking"] for one in heard(bank, "change_held", "markets")] == [False]
    assert "A breaking change waits for review: `pay` (owned by `Payments`)" in said(bank)[0]


def test_each_failing_source_is_told_once_though_a_later_post_fails(bank):
    bank.configure(chat(bank) + destination(bank, "hook"))
    for name in "ab":
        bank.add(name, QUOTE, owner=name.upper())
        bank.write(f"apis/{name}/spec.json", "{")
    hook = bank.provider("hook").answers(reply(), reply(), reply(status=500), reply())

    bank.router.sync()
    bank.router.events.deliver()

    assert [(one["event"], one.get("owner")) for one in heard(bank)] == [
        ("sync", None),
        *(("source_failed", owner) for owner in "ABB"),
    ]
    assert len({one.headers["webhook-id"] for one in hook.requests}) == 3
    assert "2 failed" in said(bank)[0] and "The source of `a` failed" in said(bank)[1]


@pytest.mark.slow
def test_a_budget_is_told_at_four_fifths_once_in_its_window(bank):
    bank.configure(f'limits = [{{per = "agent", budgets = "1 USD/day"}}]\n{chat(bank)}{destination(bank, "hook")}')
    bank.add("quotes", QUOTE, cost_per_request="0.20 USD")
    counts = []

    for _ in range(2):
        for _ in range(6):
            quote(bank)
            counts.append(len(heard(bank, "limit_nearly_reached")))
        bank.clock.advance(days=1, seconds=1)

    assert counts == [0, 0, 0, 1, 1, 1, 1, 1, 1, 2, 2, 2]
    assert "has reached 80% of `the budget of 1" in said(bank)[0]


def test_a_total_is_told_without_its_payee_or_the_amount(bank):
    serve(bank, 'limits = [{per = "payee", amounts = "100 GBP/day"}]')
    pay(bank.tools, "79.99")
    assert heard(bank) == []

    pay(bank.tools, "7.77")

    [event] = heard(bank)
    assert (event["event"], event["kind"], event["per"]) == ("limit_nearly_reached", "total", "payee")
    assert "okafor" not in str(event).lower() and "87.7" not in str(event)


def test_a_circuit_is_told_when_it_opens_and_not_at_each_probe(bank):
    bank.configure(f"gateway = {{retries = 0, breaker_failures = 2}}\n{chat(bank)}{destination(bank, 'hook')}")
    provider = bank.add("quotes", QUOTE).answers(reply(status=500))

    for _ in range(4):
        quote(bank)
        bank.clock.advance(minutes=5)

    assert len(provider.requests) == 4
    assert [(one["event"], one["api"]) for one in heard(bank)] == [("circuit_opened", "quotes")]
    assert "The circuit of `quotes` has opened" in said(bank)[0]


def test_a_write_without_an_answer_and_one_without_an_outcome_are_told(bank, monkeypatch):
    serve(bank, chat(bank))
    bank.provider("pay").answers(hang_up, reply())
    with refused("outcome_unknown"):
        pay(bank.tools, 5)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("router.gateway.recording.Recorder.record_outcome", interrupt)
        pay(bank.tools, 6)
    assert [one["cause"] for one in heard(bank)] == ["no_answer"]
    bank.restart()

    bank.clock.advance(days=3)
    heard(bank)

    assert [one["call_id"] for one in heard(bank)] == [one.call_id for one in bank.router.audit.unsettled()]
    assert [one["cause"] for one in heard(bank)] == ["no_answer", "no_outcome"]
    assert all("router audit reconcile" in text for text in said(bank))


def interrupt(*_):
    raise KeyboardInterrupt


@pytest.mark.slow
def test_sunsets_are_told_as_they_come_near(bank):
    bank.configure(chat(bank) + destination(bank, "hook"))
    bank.add("pay", PAY, operations={"pay": {"sunset": "2031-04-13"}})
    bank.add("old", PAY, sunset="2020-01-01")
    bank.add("quotes", QUOTE).answers(reply(headers={"Sunset": "Wed, 31 Dec 2031 23:59:59 GMT"}))
    quote(bank)
    quote(bank)

    for _ in range(10):
        heard(bank)
        bank.clock.advance(days=5)

    assert [(one["operation"], one["date"], one.get("days_left")) for one in heard(bank)] == [
        ("quotes/quote", "2031-12-31", None),
        *(("pay/pay", "2031-04-13", days) for days in (30, 5, -5)),
    ]
    assert "`pay/pay` has a sunset on 2031-04-13" in said(bank)[1]


def test_a_failed_verification_is_told(bank):
    serve(bank, chat(bank))
    tamper(bank, "UPDATE audit_records SET body = CAST('{}' AS BLOB) WHERE seq = 1")

    fault = bank.router.audit.verify().fault

    assert [(one["event"], one["fault"]) for one in heard(bank)] == [("verification_failed", fault.kind)]
    assert "failed verification" in said(bank)[0]


def test_a_changed_record_is_never_posted_and_holds_up_nothing(bank):
    hook = serve(bank).answers(reply(status=503))
    ask(bank)
    later = ask(bank)
    first = bank.records(kind="refusal")[0].id
    tamper(bank, f"UPDATE audit_records SET body = CAST(body || ' ' AS BLOB) WHERE id = '{first}'")
    hook.answers(reply()).requests.clear()

    damaged, intact = heard(bank)

    assert (damaged["event"], damaged["record_id"], intact["approval"]["id"]) == ("verification_failed", first, later)


def test_a_log_that_was_cut_behind_the_cursor_is_still_told_of(bank):
    serve(bank, events="verification_failed")
    size = bank.router.audit.checkpoint().size
    for _ in range(3):
        pay(bank.tools, 5)
    kept = bank.router.audit.checkpoint()
    tamper(
        bank,
        f"DELETE FROM audit_records WHERE seq > {size}",
        f"DELETE FROM audit_links WHERE position > {size}",
        f"DELETE FROM audit_checkpoints WHERE size > {size}",
    )

    assert not bank.router.audit.verify(kept).ok
    assert [one["event"] for one in heard(bank)] == ["verification_failed"]
