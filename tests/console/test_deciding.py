import re

import pytest

from tests.support.bank import EVERYONE, PAY, QUOTE, refused
from tests.support.payments_in_review import ATTENDED, TWO, pay, serve_payments
from tests.support.provider import hang_up
from tests.support.server import serving, signed_in

REVIEW = "/console/review"


@pytest.fixture
def proposal(bank):
    bank.prod(EVERYONE, quotes=QUOTE | PAY)
    return bank.router.onboard(bank.source("quotes", PAY, allow_http=True), actor="ann").proposal


@pytest.mark.slow
def test_the_reason_for_approving_a_change_is_kept(bank, proposal):
    with serving(bank.router) as served, signed_in(served, "approver", name="bob") as bob:
        page = bob.submit(f"{REVIEW}/changes/{proposal}", verdict="approve", reason="Ticket 42").text

    assert "Ticket 42" in page and "You approved the change" in page
    assert bank.records(kind="review")[-1].details["reason"] == bank.router.review.show(proposal).reason == "Ticket 42"


@pytest.mark.slow
def test_a_proposer_is_offered_only_withdrawal_and_can_propose_again(bank, proposal):
    path = f"{REVIEW}/changes/{proposal}"
    with serving(bank.router) as served:
        with signed_in(served, "admin", "approver", name="bob") as bob:
            assert "Withdraw" not in bob.get(path).text
            assert bob.submit(f"{path}/withdraw").status_code == 403
        with signed_in(served, "approver", name="Ann") as ann:
            page = ann.get(path).text
            assert "Withdraw" in page and 'name="verdict"' not in page and "cannot approve it too" in page
        with signed_in(served, "admin", name="ann") as ann:
            assert ">withdrawn<" in ann.submit(f"{path}/withdraw", reason="Wrong file").text
            assert ann.submit(f"{path}/withdraw").status_code == 409

    assert [version.state for version in bank.router.review.versions("quotes")] == ["served", "unpublished"]
    assert bank.router.onboard(bank.source("quotes", PAY, allow_http=True), actor="ann").proposal == proposal


@pytest.mark.slow
def test_the_command_and_rest_take_a_reason_and_withdraw(bank, proposal, cli):
    def propose():
        bank.router.onboard(bank.source("quotes", PAY, allow_http=True), actor="ann")

    assert cli("review", "withdraw", proposal, "--actor", "ann", "--reason", "First")[0] == 0
    propose()
    with serving(bank.router) as served:
        path = f"/v1/proposals/{proposal}"
        served.http.post(f"{path}/withdraw", headers=served.headers("admin", name="ann")).raise_for_status()
        propose()
        served.http.post(f"{path}/approve", json={"reason": "Third"}, headers=served.headers("approver"))

    decided = {(record.outcome, record.details["reason"]) for record in bank.records(kind="review")}
    assert decided >= {("withdrawn", "First"), ("withdrawn", None), ("approved", "Third")}


@pytest.mark.slow
def test_waiting_payments_are_told_apart_and_no_payee_reorders_the_page(bank):
    serve_payments(bank, ATTENDED)
    first, second = pay(bank, "10.00", "Acme").approval_id, pay(bank, "9000.00", "Ltd\u202e emcA").approval_id
    with serving(bank.router) as served, signed_in(served, "approver", name="bob") as bob:
        listed = bob.get(REVIEW).text
        assert f">{first[-8:]}<" in listed and f">{second[-8:]}<" in listed and "Acme" not in listed
        revealed = bob.submit(REVIEW).text
        [record] = bank.records(kind="reveal")
        assert bank.router.approvals.approve(first, actor="bob").approved_by[0].shown is False
        opened = bob.submit(f"{REVIEW}/calls/{second}/reveal").text
        with signed_in(served, "admin") as admin:
            assert admin.submit(REVIEW).status_code == 403

    assert "10.00 GBP" in revealed and "9000.00 GBP" in revealed
    assert (record.actor, set(record.details["approvals"])) == ("bob", {first, second})
    for page in (revealed, opened):
        assert "\u202e" not in page and "Ltd\\u202e emcA" in page and "has hidden characters" in page


@pytest.mark.slow
def test_a_call_that_needs_two_shows_how_far_it_has_come(bank):
    serve_payments(bank, ATTENDED, TWO)
    bank.router.approvals.reject(pay(bank, "10.00", "Acme").approval_id, actor="dan", reason="Unknown payee")
    path = f"{REVIEW}/calls/{pay(bank, '10.00', 'Acme', intent='Pay the rent').approval_id}"
    with serving(bank.router) as served:
        with signed_in(served, "approver", name="customer") as own:
            assert 'value="approve"' not in own.submit(f"{path}/reveal").text
        with signed_in(served, "approver", name="bob") as bob:
            assert "recorded. It needs 1 more" in bob.submit(path, verdict="approve", reason="Invoice seen").text
            again = bob.submit(f"{path}/reveal").text
            assert "counts once" in again and 'value="approve"' not in again and 'value="reject"' in again
        with signed_in(served, "approver", name="cat") as cat:
            assert "Approved by bob" in cat.get(REVIEW).text
            page = cat.submit(f"{path}/reveal").text
            for text in ("Invoice seen", "needs 1 more", "10.00 GBP", "Acme", "Pay the rent", "Unknown payee"):
                assert text in page
            assert "can now make it" in cat.submit(path, verdict="approve").text


@pytest.mark.slow
def test_an_unsettled_payment_shows_what_its_provider_got(bank):
    provider = serve_payments(bank)
    provider.answers(hang_up)
    lost = [pay(bank, "10.00", payee, ends="outcome_unknown").audit_id for payee in ("Acme", "Globex")]
    path = f"/console/audit/unsettled/{lost[1]}"
    with serving(bank.router) as served, signed_in(served, "admin", name="ops") as ops:
        assert "Globex" not in ops.submit(f"{path}/reveal", reason=" ").text
        page = ops.submit(f"{path}/reveal", reason="Case 7").text
        ops.submit(path, ending="applied", reason="They have it")
        assert ops.submit(f"{path}/reveal", reason="Curious").status_code == 404

    assert "Globex" in page and "10.00 GBP" in page and "Acme" not in page
    key = re.search(r"Sent as Idempotency-Key</dt><dd>(.*?)<", page)[1]
    assert key == provider.requests[-1].headers["idempotency-key"]
    assert [(one.actor, one.details["reason"]) for one in bank.records(kind="reveal")] == [("ops", "Case 7")]
    bank.router.audit.erase(user="customer", reason="Asked", actor="ops")
    assert bank.router.compliance.unsettled_request(lost[0], reason="Case 8", actor="ops").erased
    with refused("not_found"):
        bank.router.compliance.unsettled_request("\0", reason="Case 9", actor="ops")
