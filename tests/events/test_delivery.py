"""Events leave the sealed log at least once, in order and signed."""

import base64
import hashlib
import hmac
import json
import subprocess
import sys
import threading

import pytest
from standardwebhooks import Webhook

from tests.events.world import RULES, TERMS, approval_ids, ask, destination, serve
from tests.support.bank import PAY, refused
from tests.support.provider import hang_up, reply
from tests.support.server import eventually

SECRET = f"whsec_{base64.b64encode(b'0123456789abcdef01234567').decode()}"


def test_a_receiver_that_was_down_gets_every_event_in_order_and_holds_up_no_other(bank, monkeypatch):
    monkeypatch.setenv("HOOK_KEY", SECRET)
    hook = serve(bank, destination(bank, "other"), secret="env:HOOK_KEY", events="approval_required")
    hook.answers(reply(status=503, headers={"Retry-After": "120"}))
    asked = [ask(bank) for _ in range(3)]

    other, failing = bank.router.events.deliver()

    assert (other.state, failing.state, failing.error) == ("current", "failing", "It answered with HTTP 503.")
    assert (failing.retry_at - bank.clock.now()).total_seconds() == 120
    assert approval_ids(bank.provider("other")) == asked
    bank.router.approve(asked[0], actor="supervisor")
    bank.restart()
    refusals = list(hook.requests)
    hook.requests.clear()
    hook.answers(reply())

    assert bank.router.events.deliver()[1].state == "current"
    assert approval_ids(hook) == asked
    assert {(one.headers["webhook-id"], one.body) for one in refusals} == {
        (hook.requests[0].headers["webhook-id"], hook.requests[0].body)
    }
    assert all(Webhook(SECRET).verify(one.body, dict(one.headers)) for one in hook.requests)


@pytest.mark.slow
def test_the_caller_does_not_wait_and_a_retry_needs_no_further_call(bank):
    hook, release = serve(bank, events="approval_required", timeout_s=60), threading.Event()
    hook.answers(lambda handler: (release.wait(60), hang_up(handler)), reply())

    first = ask(bank)
    eventually(lambda: hook.requests)
    second = ask(bank)
    release.set()
    eventually(lambda: bank.router.events.status()[0].failures)
    assert approval_ids(hook) == [first]
    bank.clock.advance(seconds=1)

    eventually(lambda: approval_ids(hook) == [first, first, second])


def test_a_new_destination_hears_nothing_of_the_past(bank):
    bank.prod(*RULES, pay=(PAY, TERMS))
    ask(bank)
    hook = bank.provider("hook")
    bank.prod(settings=destination(bank, "hook"))

    asked = ask(bank)
    bank.restart()

    assert approval_ids(hook) == [asked]


@pytest.mark.slow
def test_two_routers_deliver_each_event_once(bank):
    hook = serve(bank, events="approval_required")
    asked = [ask(bank) for _ in range(8)]
    threads = [threading.Thread(target=router.events.deliver) for router in (bank.router, bank.open(), bank.open())]

    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()

    assert approval_ids(hook) == asked


def test_the_released_webhook_keeps_its_events_and_signature_and_goes_on_after_a_400(bank, monkeypatch):
    monkeypatch.setenv("HOOK_KEY", "plain key")
    hook = bank.provider("hook").answers(reply(status=400), reply())
    bank.prod(*RULES, settings=f'[webhook]\nurl = "{hook.origin}"\nsecret = "env:HOOK_KEY"', pay=(PAY, TERMS))
    asked = [ask(bank), ask(bank)]
    bank.router.approvals.reject(asked[0], actor="supervisor", reason="No.")

    bank.restart()

    assert [one.json["approval"]["id"] for one in hook.requests] == asked
    sent = hook.requests[0]
    assert (list(sent.json), sent.json["approval"]["state"]) == (["event", "at", "approval"], "pending")
    assert sent.headers["Router-Signature"] == f"sha256={hmac.digest(b'plain key', sent.body, hashlib.sha256).hex()}"
    assert Webhook(b"plain key").verify(sent.body, dict(sent.headers))


@pytest.mark.slow
def test_a_program_that_never_closes_its_router_still_tells(bank):
    hook = serve(bank, events="approval_required")
    bank.restart()
    program = f"""
from router import Caller, Router, RouterError
try:
    tools = Router.open({str(bank.home)!r}).toolbox(Caller(agent="advisor"))
    tools.call_api("pay/pay", {{"body": {{"amount": 2500, "currency": "GBP", "to": "Okafor"}}}})
except RouterError as error:
    print(error.details["approval_id"])
"""

    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)

    assert (approval_ids(hook), ended.stderr) == (ended.stdout.split(), "")


@pytest.mark.slow
def test_an_operator_sees_and_skips_an_event_that_is_always_refused(bank, cli, monkeypatch):
    hook = bank.provider("hook")
    monkeypatch.setenv("CHAT", f"{hook.origin}/T0/private-path")
    serve(bank, url="env:CHAT", events="approval_required", apis=["pay", "pya"])
    bad, good = ask(bank), ask(bank)
    hook.answers(lambda handler: reply(status=400 if bad.encode() in handler.received.body else 200)(handler))
    bank.restart()

    status, output, errors = cli("events", "status")
    assert (status, "failing" in output, "HTTP 400" in errors, "pya" in errors) == (1, True, True, True)
    assert "private-path" not in output + errors
    assert "Did you mean" in cli("events", "skip", "hock", "--reason", "Bad.", "--actor", "ops")[2]
    assert cli("events", "skip", "hook", "--reason", "Bad.", "--actor", "ops")[0] == 0

    assert json.loads(cli("events", "deliver", "--json")[1])[0]["state"] == "current"
    assert approval_ids(hook)[-1] == good
    assert [one.actor for one in bank.records(kind="skip")] == ["ops"]
    with refused("conflict", "No event is failing"):
        bank.router.events.skip("hook", reason="Again.", actor="ops")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ('destinations = [{name = "a", url = "ftp://x"}]', "http or https"),
        ('destinations = [{name = "a", url = "env:A"}, {name = "a", url = "env:B"}]', "two destinations"),
        ('destinations = [{name = "webhook", url = "env:A"}]', "choose another"),
        ('destinations = [{name = "a", url = "env:A", events = "sunrise"}]', "sunset"),
    ],
)
def test_bad_settings_are_named(bank, settings, words):
    bank.configure(settings)

    with refused("invalid_settings", words):
        bank.open()
