import pytest

from router import RouterError
from tests.support.bank import EVERYONE, PAY, QUOTE, operation, parameter, refused
from tests.support.server import serving, signed_in

ATTENDED = '@id("ask-first") forbid (principal, action == Action::"call_unattended", resource);'


@pytest.fixture
def change(bank):
    bank.prod(EVERYONE, quotes=QUOTE | PAY)
    report = bank.router.onboard(bank.source("quotes", PAY, allow_http=True), actor="proposer")
    return f"/console/review/changes/{report.proposal}"


@pytest.fixture
def waiting(bank):
    bank.prod(EVERYONE, ATTENDED, payments=PAY)
    with pytest.raises(RouterError) as caught:
        bank.toolbox(user="customer").call_api("payments/pay", {"body": {"to": "<b>GB00</b>"}})
    return caught.value.approval_id


@pytest.mark.slow
def test_a_breaking_change_is_published_only_by_a_second_person(bank, change):
    with serving(bank.router) as served:
        with signed_in(served, "admin") as admin:
            assert change in admin.get("/console/review").text
            page = admin.get(change).text
            assert "breaking" in page and "removed" in page and "Approve and publish" not in page
            assert "Change to quotes" in page and "No agent is known to use" in page
            quoted = admin.get("/console/catalog/api", params={"name": "`<b>`"}).text
            assert "<code>&lt;b&gt;</code>" in quoted and "<b>" not in quoted
        with signed_in(served, "approver", name="proposer") as own:
            response = own.submit(change, verdict="approve", reason="Mine is fine")
            assert response.status_code == 403
            assert "cannot approve it too" in response.text and "Mine is fine</textarea>" in response.text
        assert len(bank.router.operations()) == 2
        with signed_in(served, "approver", name="second") as second:
            assert "Published as revision" in second.submit(change, verdict="approve", actor="forged").text
            assert second.submit(change, verdict="approve").status_code == 409
            assert change not in second.get("/console/review").text
            assert change in second.get("/console/review?decided=true").text
    assert [one.id for one in bank.router.operations()] == ["quotes/pay"]
    assert bank.records(kind="review")[-1].actor == "second"


@pytest.mark.slow
def test_inferred_entries_are_shown_in_groups_with_their_evidence(bank):
    bank.prod(EVERYONE)
    paths = {"/a": {"get": operation("a", parameter("<b>-Request-Id", "header"), parameter("X-Trace-Id", "header"))}}
    proposal = bank.router.onboard(bank.source("x", paths, infer=True), actor="proposer").proposal

    with serving(bank.router) as served, signed_in(served, "approver") as client:
        page = client.get(f"/console/review/changes/{proposal}").text

    assert "Inferred request settings" in page
    assert "<code>X-Trace-Id</code> identifies one request" in page
    assert "<b>" not in page


@pytest.mark.slow
def test_a_rejection_needs_a_reason(bank, change):
    with serving(bank.router) as served, signed_in(served, "approver") as client:
        assert "needs a reason" in client.submit(change, verdict="reject").text
        assert client.submit(change, verdict="maybe").is_client_error
        assert "Still in use" in client.submit(change, verdict="reject", reason="Still in use").text
        assert client.get("/console/review/changes/nothing").status_code == 404
    assert bank.router.review.list() == [] and len(bank.router.operations()) == 2


@pytest.mark.slow
def test_an_approver_reads_the_exact_call_and_lets_it_go(bank, waiting):
    page = f"/console/review/calls/{waiting}"
    with serving(bank.router) as served:
        with signed_in(served, "approver", name="customer") as own:
            assert own.submit(page, verdict="approve").status_code == 403
        with signed_in(served, "approver", name="second") as client:
            assert "GB00" not in client.get("/console/review").text
            assert "&lt;b&gt;GB00" in client.submit(f"{page}/reveal").text
            assert bank.records(kind="reveal")[-1].actor == "second"
            assert client.submit(page, verdict="approve").status_code == 200
    assert bank.provider("payments").requests == []
    bank.toolbox(user="customer").resume(waiting)
    assert [one.json for one in bank.provider("payments").requests] == [{"to": "<b>GB00</b>"}]


@pytest.mark.slow
def test_a_link_reveals_nothing_and_the_verdict_is_offered_only_beside_the_arguments(bank, waiting):
    page = f"/console/review/calls/{waiting}"
    with serving(bank.router) as served, signed_in(served, "approver") as client:
        linked = client.get(page).text
        assert "payments/pay" in linked and "GB00" not in linked and 'name="verdict"' not in linked
        assert client.get(f"{page}/reveal").status_code == 405
        assert client.get("/console/review/calls/nothing").status_code == 404
        assert bank.records(kind="reveal") == []

        opened = client.submit(f"{page}/reveal").text
        assert "GB00" in opened and 'value="approve"' in opened
        assert "GB00" not in client.submit(page, verdict="approve").text
    assert len(bank.records(kind="reveal")) == 1


@pytest.mark.slow
def test_a_rejected_call_cannot_be_resumed(bank, waiting):
    with serving(bank.router) as served, signed_in(served, "approver") as client:
        assert (
            "Wrong payee"
            in client.submit(f"/console/review/calls/{waiting}", verdict="reject", reason="Wrong payee").text
        )
    with refused("denied"):
        bank.toolbox(user="customer").resume(waiting)
    assert bank.provider("payments").requests == []
