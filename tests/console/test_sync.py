import html
import re

import pytest

from tests.support.bank import EVERYONE, PAY, QUOTE, operation, parameter
from tests.support.server import serving, signed_in

BREAKING = {"/quote": {"get": operation("quote", parameter("isin", required=True), summary="Latest price")}}
NEWS = {"/news": {"get": operation("news")}}
MANIFEST = {"allow_http": True, "publish_safe_changes": True}


@pytest.fixture
def auditor(bank):
    bank.prod(EVERYONE, quotes=(QUOTE, MANIFEST))
    with serving(bank.router) as served, signed_in(served, "auditor") as client:
        yield client


def sync(bank, paths):
    bank.source("quotes", paths, **MANIFEST)
    return bank.router.sync(actor="nightly")


def read(client, address="/console/sync"):
    text = re.sub("<.*?>", "", client.get(address).text.replace("<div", " <div").replace("<td", " <td"))
    return " ".join(html.unescape(text).split())


def states(bank, *reports):
    return [outcome.state for report in reports for outcome in bank.router.sync_outcomes(report)]


def test_a_breaking_change_says_why_it_is_held_and_then_who_approved_it(bank, auditor):
    report = sync(bank, BREAKING)
    page = read(auditor)
    assert "1 waiting for review" in page
    assert "held for review breaking It has a breaking change. Version 1 → 2" in page
    assert "Review it" not in page
    assert "isin" in read(auditor, f"/console/sync/{report.id}?api=quotes")

    bank.router.review.approve(report.sources[0].proposal, actor="second")

    page = read(auditor)
    assert "served Approved by second, as revision 3" in page
    assert "waiting" not in page


def test_a_published_change_opens_with_its_diff_even_after_a_rollback(bank, auditor):
    report = sync(bank, QUOTE | NEWS)
    address = f"/console/sync/{report.id}?api=quotes"
    assert address in auditor.get("/console/sync").text
    assert all(
        words in read(auditor, address) for words in ("Every change is safe", "GET /news", "Open in the catalog")
    )

    bank.approved(bank.router.review.rollback("quotes", actor="admin"))

    assert all(words in read(auditor, address) for words in ("rolled back", "Version 1 → 2", "GET /news"))
    assert [auditor.get(f"/console/sync/{id}?api=other").status_code for id in (report.id, "%00")] == [404, 404]


def test_each_finding_follows_what_happened_later(bank):
    bank.prod(EVERYONE, quotes=(QUOTE, MANIFEST))
    superseded, rejected = sync(bank, BREAKING), sync(bank, BREAKING | PAY)
    bank.router.review.reject(rejected.sources[0].proposal, reason="Not yet", actor="second")
    bank.write("apis/quotes/spec.json", "{}")
    failed = bank.router.sync(actor="nightly")
    assert states(bank, superseded, rejected, failed) == ["unpublished", "rejected", "unresolved"]

    first = sync(bank, QUOTE | NEWS)
    second = sync(bank, QUOTE | NEWS | {"/rates": {"get": operation("rates")}})

    assert states(bank, failed, first, second) == ["resolved", "replaced", "served"]
