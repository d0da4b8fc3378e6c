import pytest

from tests.support.bank import EVERYONE, PAY, PRICE_TICK, QUOTE, Bank, operation
from tests.support.server import serving, signed_in

TELLERS = """@id("tellers-only") forbid (principal, action, resource)
when { resource.effect == "write" } unless { principal in Role::"teller" };"""
OLD = {"/old": {"get": operation("old", summary="Latest price", deprecated=True)}}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    bank = Bank(tmp_path_factory.mktemp("try"))
    quotes = (QUOTE | OLD, {"operations": {"quote": {"provides": PRICE_TICK}}, "cost_per_request": "0.25 USD"})
    bank.prod(EVERYONE, TELLERS, quotes=quotes, payments=PAY)
    yield bank
    bank.close()


@pytest.fixture(scope="module")
def served(shared):
    with serving(shared.router) as served:
        yield served


@pytest.fixture(scope="module")
def attempt(served):
    with signed_in(served, "admin") as client:
        yield lambda **fields: client.submit("/console/try", **{"agent": "advisor", **fields})


def test_an_intent_is_explained_and_leaves_one_record_in_the_admins_name(shared, attempt):
    before = len(shared.records())
    page = attempt(intent="latest price for AAPL", user="u17").text
    for shown in ("quotes/quote", "It is deprecated.", "SELECT ?operation", '<svg class="graph ', "0.25 USD"):
        assert shown in page
    (record,) = shared.records()[before:]
    assert (record.kind, record.actor, record.agent, record.user) == ("rehearsal", "the-admin", None, "u17")
    assert "AAPL" not in str(record.details)
    assert not shared.provider("quotes").requests


def test_erasing_a_user_erases_what_was_tried_as_them(shared, attempt):
    attempt(intent="latest price for MSFT", user="leaver")
    audit, record = shared.router.audit, shared.records(kind="rehearsal")[-1]
    assert "MSFT" in str(audit.reveal(record.id, reason="case 1", actor="officer"))
    audit.erase(user="leaver", reason="case 1", actor="officer")
    assert audit.reveal(record.id, reason="case 1", actor="officer") == {}


def test_what_policy_hides_is_shown_with_its_rule(attempt):
    assert "<code>tellers-only</code>" in attempt(intent="make a payment").text
    page = attempt(intent="make a payment", roles="clerk, teller").text
    assert "payments/pay" in page
    assert "tellers-only" not in page


def test_a_typed_goal_is_planned_or_says_what_is_missing(attempt):
    assert '<svg class="graph ' in attempt(want="PriceTick", have='{"ticker": "AAPL"}').text
    assert "ticker" in attempt(want="PriceTick").text.partition("No plan.")[2]


@pytest.mark.parametrize("fields", [{"attributes": "{"}, {"have": "[]"}, {"agent": " "}])
def test_bad_input_is_shown_in_place(attempt, fields):
    page = attempt(intent="<price>", **fields)
    assert page.status_code == 400
    assert 'role="alert"' in page.text
    assert 'value="&lt;price&gt;"' in page.text


def test_only_an_admin_may_try(served):
    with signed_in(served, "auditor") as auditor:
        assert auditor.submit("/console/try", agent="advisor", intent="price").status_code == 403
