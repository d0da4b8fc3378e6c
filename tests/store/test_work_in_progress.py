"""What is under way when keys are retired, records are archived or the process forks goes on, and pays once."""

from datetime import timedelta
from pathlib import Path

import pytest

from router.keyring import ring
from tests.events.world import approval_ids, ask, heard, serve
from tests.store.test_archives import archive
from tests.support.bank import PAY, refused
from tests.support.forking import event, forked
from tests.support.models import ScriptedModel
from tests.support.provider import hang_up, reply
from tests.support.server import eventually
from tests.workflows import test_runs as runs

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def short_lease(monkeypatch):
    monkeypatch.setattr(ring, "LEASE_S", 0)


def retire(bank):
    """Retire the keys, and go on in a router that never had the former root key."""
    rotation = bank.router.audit.rotate_key(retire=True, copied=True)
    bank.restart()
    Path(rotation.former_root_key).unlink()
    assert (rotation.state, rotation.unreadable) == ("retired", 0)


def waiting_run(bank):
    payments = runs.Payments(bank)
    bank.add("bank", runs.PATHS, **runs.MANIFEST)
    tools = payments.onboard(runs.paying())
    payments.status = "Pending"
    bank.router.audit.seal()
    run = runs.waits(tools, "workflow_waiting", idempotency_key="a").workflow_run
    payments.status = "Authorised"
    return payments, run


def test_a_conversation_and_its_confirmation_outlast_a_retirement(bank):
    payee = bank.add("pay", PAY, personal={"to": "Name"}).answers(reply({"to": "Grace Hopper"}))
    chat = bank.toolbox(user="ada").conversation()
    chat.ask("Pay 50", model=ScriptedModel("call_api('pay/pay', {'body': {'amount': 50}})"))
    chat.confirm()
    again = "call_api('pay/pay', {'body': {'amount': 60, 'to': call_api('#1')['data']['to']}})"
    waiting = chat.ask("And 60 to her", model=ScriptedModel(again)).confirmation

    retire(bank)

    tools = bank.toolbox(user="ada")
    chat = tools.conversation(chat.id)
    assert chat.pending().confirmation == waiting
    chat.confirm()
    retire(bank)
    tools = bank.toolbox(user="ada")
    assert tools.confirm(waiting.id).repeated
    assert [(one.json["amount"], one.json.get("to")) for one in payee.requests] == [(50, None), (60, "Grace Hopper")]
    assert [turn.kind for turn in tools.conversation(chat.id).history()] == ["ask", "confirm"] * 2
    assert bank.router.audit.verify().ok


def test_a_waiting_run_outlasts_a_retirement_and_its_key_an_archive(bank):
    payments, run = waiting_run(bank)

    retire(bank)
    bank.clock.advance(seconds=61)
    bank.router.workflows.run_due()

    assert [one.json["by"] for one in payments.sent()] == [runs.NAME]
    assert archive(bank).stopped is None and bank.records(call_id=run) == []
    again = bank.toolbox(user="u1").call_api(*runs.PAY, idempotency_key="a")
    assert (again.repeated, len(payments.sent("/consents")), len(payments.sent())) == (True, 1, 1)
    assert bank.router.audit.verify(archives=True).ok


def test_archiving_stops_at_a_run_that_has_not_ended(bank):
    payments, run = waiting_run(bank)
    of_run = [record for record in bank.records() if run in (record.call_id, record.details.get("workflow_run"))]

    done = archive(bank)

    assert done.records and f"{run} is a workflow's run" in done.stopped
    assert of_run and {record.id for record in of_run} <= {record.id for record in bank.records()}
    bank.router.workflows.run_due()
    assert (len(payments.sent("/consents")), len(payments.sent()), archive(bank).stopped) == (1, 1, None)


def test_archiving_stops_at_an_open_confirmation(bank):
    bank.configure('[agent]\nconfirm_within = "30 days"')
    payee = bank.add("pay", PAY)
    bank.router.audit.seal()
    model = ScriptedModel("call_api('pay/pay', {'body': {'amount': 50}})")
    waiting = bank.tools.ask("Pay.", model=model, writes="confirm").confirmation

    done = archive(bank)

    assert done.records and "confirmation" in done.stopped and bank.records(kind="refusal")
    bank.tools.confirm(waiting.id)
    assert (len(payee.requests), archive(bank).stopped, bank.records(kind="refusal")) == (1, None, [])


def test_a_reconciled_payment_is_not_sent_again_once_it_is_archived(bank):
    payee = bank.add("pay", PAY).answers(hang_up, reply())
    with refused("outcome_unknown") as caught:
        bank.tools.call_api("pay/pay", {"body": {}}, idempotency_key="k")
    bank.router.audit.reconcile(caught.value.audit_id, applied=True, reason="on the statement")
    assert archive(bank).stopped is None
    retire(bank)

    with refused("invalid_arguments", "was made"):
        bank.tools.call_api("pay/pay", {"body": {}}, idempotency_key="k")

    assert len(payee.requests) == 1


def test_a_host_without_the_replicas_settings_leaves_their_undelivered_events(bank):
    hook = serve(bank, events=["approval_required", "verification_failed"]).answers(reply(status=503))
    settings = (bank.home / "router.toml").read_text()
    bank.router.audit.seal()
    ask(bank)
    assert bank.router.events.deliver()[0].state == "failing"
    bank.configure('environment = "prod"')
    bank.router.approvals.reject(bank.router.approvals.list()[0].id, reason="No", actor="sam")

    assert "destination hook" in archive(bank, actor="ops").stopped
    assert bank.records(kind="refusal")

    bank.clock.advance(days=7)
    assert bank.router.audit.archives.add(bank.clock.now() - timedelta(days=2), actor="ops").stopped is None
    hook.answers(reply()).requests.clear()
    bank.configure(settings)
    assert [(one["event"], one["fault"]) for one in heard(bank)] == [("verification_failed", "archived")]
    with refused("audit_unavailable", "are archived", "router audit archives"):
        list(bank.router.audit.feed(0))


def test_a_child_forked_in_the_middle_of_a_post_delivers_its_events_after_the_parents(bank):
    hook, may_answer, has_asked = serve(bank, events="approval_required", timeout_s=60), event(), event()
    hook.answers(lambda handler: (may_answer.wait(60), reply()(handler)))
    parent_has_closed = event()
    first = ask(bank)
    eventually(lambda: hook.requests)

    def child():
        second = ask(bank)
        has_asked.set()
        parent_has_closed.wait(60)
        third = ask(bank)
        eventually(lambda: bank.router.audit.seal() or bank.router.events.status()[0].state == "current")
        return [second, third]

    with forked(child) as result:
        assert has_asked.wait(60)
        may_answer.set()
        bank.restart()
        parent_has_closed.set()
        later = result()

    assert approval_ids(hook) == [first, *later]
