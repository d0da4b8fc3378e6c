from decimal import Decimal

import pytest

from tests.events.world import TERMS, ask, pay, serve
from tests.support.bank import EVERYONE, PAY, refused
from tests.support.provider import reply
from tests.support.server import serving, signed_in

PAGE = "/console/operations"
TOTALS = "".join(
    f'[[limits]]\nper = "{per}"\namounts = ["{most}"]\n'
    for per, most in (("agent", "2000 GBP/day"), ("user", "900 GBP/day"), ("run", "800 GBP"), ("payee", "700 GBP/day"))
)


@pytest.mark.slow
def test_an_admin_suspends_and_lifts_and_an_auditor_only_reads(bank):
    bank.prod(EVERYONE, pay=(PAY, TERMS))
    with serving(bank.router) as served, signed_in(served, "admin") as admin, signed_in(served, "auditor") as auditor:
        wrong = admin.submit(f"{PAGE}/suspend", kind="api", name="pya", reason="<incident 7>")
        assert (wrong.status_code, 'value="&lt;incident 7&gt;"' in wrong.text) == (404, True)
        assert "pay is suspended." in admin.submit(f"{PAGE}/suspend", kind="api", name="pay", reason="<7>").text
        assert "already" in admin.submit(f"{PAGE}/suspend", kind="api", name="pay", reason="again").text
        with refused("denied", "suspended"):
            pay(bank.tools, 1)
        seen = auditor.get(PAGE).text
        assert ("&lt;7&gt;" in seen, "the-admin" in seen, "Lift" in seen) == (True, True, False)
        for action in ("lift", "suspend", "events/skip", "events/deliver"):
            assert auditor.submit(f"{PAGE}/{action}", kind="api", name="pay", reason="no").status_code == 403
        assert "Nothing is suspended" in admin.submit(f"{PAGE}/lift", kind="api", name="pay").text
        assert admin.submit(f"{PAGE}/lift", kind="api", name="pay").status_code == 404
        assert "No totals are set" in auditor.get(f"{PAGE}/totals").text
        assert "No destination is set" in auditor.get(f"{PAGE}/events").text
    assert [(one.outcome, one.actor) for one in bank.records(kind="suspension")] == [
        ("suspended", "the-admin"),
        ("lifted", "the-admin"),
    ]


@pytest.mark.slow
def test_totals_show_who_used_what_until_the_window_passes(bank):
    bank.prod(EVERYONE, settings=TOTALS, pay=(PAY, TERMS))
    pay(bank.toolbox(user="U17"), Decimal("100.50"))
    bank.provider("pay").answers(reply({}, status=500))
    with refused("outcome_unknown"):
        pay(bank.toolbox("teller"), 40)

    def used(name=None):
        return {(one.per, one.holder): (one.used, one.unsettled) for one in bank.router.limits.used(name)}

    assert used() == {
        ("agent", "advisor"): (100.5, 0),
        ("agent", "teller"): (40, 40),
        ("user", "U17"): (100.5, 0),
        ("user", "teller, with no user"): (40, 40),
        ("run", "advisor for U17, with no run"): (100.5, 0),
        ("run", "teller, with no run"): (40, 40),
        ("payee", None): (0, 0),
    }
    with serving(bank.router) as served, signed_in(served, "auditor") as auditor:
        page = auditor.get(f"{PAGE}/totals").text
        assert ("1,899.50 GBP" in page, "40 GBP unsettled" in page, "Okafor" in page) == (True, True, False)
        assert "559.50 GBP" in auditor.submit(f"{PAGE}/totals", name="oka for").text
    bank.clock.advance(days=2)
    assert used("Okafor")["payee", "Okafor"] == (40, 40)
    assert ("agent", "advisor") not in used()


@pytest.mark.slow
def test_a_failing_destination_is_shown_without_its_url_and_can_be_skipped(bank):
    hook = serve(bank).answers(reply({}, status=500))
    ask(bank)
    with serving(bank.router) as served, signed_in(served, "admin") as admin:
        page = admin.submit(f"{PAGE}/events/deliver").text
        assert ("still fails for hook" in page, "Skip the failing event" in page) == (True, True)
        assert hook.origin not in page
        assert admin.submit(f"{PAGE}/events/skip", name="hook", reason=" ").status_code == 400
        assert "Skipped all" in admin.submit(f"{PAGE}/events/skip", name="hook", reason="gone", everything="true").text
        assert "Delivery has run." in admin.submit(f"{PAGE}/events/deliver").text
    assert [one.actor for one in bank.records(kind="skip")] == ["the-admin"]
