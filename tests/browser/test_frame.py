"""What holds on every page, and the pages for SPARQL and Sync."""

from playwright.sync_api import expect

from tests.browser.test_console import press
from tests.support.bank import EVERYONE, QUOTE, operation, parameter
from tests.support.server import serving

LONG = "DomesticStandingOrderConsentsWithFundsConfirmation" * 2
OVERFLOWING = """[document.documentElement, ...document.querySelectorAll(innerWidth > 760 ? ".scroll" : "h1")]
    .filter(one => one.scrollWidth > one.clientWidth + 1).length"""
SPILLING = """texts => texts.filter(text => {
    const own = text.getBBox(), box = text.parentNode.querySelector("rect").getBBox();
    return own.x + own.width > box.x + box.width;
}).map(text => text.textContent)"""


def test_a_held_change_is_approved_by_a_double_click_and_sync_follows_it(bank, visitor):
    bank.prod(EVERYONE, quotes=QUOTE)
    changed = {"/quote": {"get": operation("quote", parameter("isin", required=True))}}
    bank.source("quotes", changed, allow_http=True)
    bank.router.sync(actor="nightly")
    with serving(bank.router) as served:
        page = visitor(served, "approver", name="second")
        press(page, "Version 1 → 2", "link")
        expect(page.locator("main")).to_contain_text("isin")
        press(page, "Review it", "link")
        press(page, "Reject")
        page.reload()
        expect(page.get_by_role("alert")).to_contain_text("Reason field")

        # The first click's request is sent, and its answer dropped, as a browser does on the second click.
        form = page.locator("form", has=page.get_by_label("Reason"))
        fields = form.evaluate("form => Object.fromEntries(new FormData(form))") | {"verdict": "approve"}
        page.request.post(form.get_attribute("action"), form=fields, headers={"Connection": "close"}, max_redirects=0)
        press(page, "Approve and publish")
        expect(page.locator("main")).to_contain_text("Published as revision")
        expect(page.get_by_role("alert")).to_have_count(0)
        assert page.go_back().status == 400

        page.goto("/console/sync")
        expect(page.locator("main")).to_contain_text("Approved by second")


def test_results_download_filters_stay_and_long_names_fit(bank, visitor):
    paths = {f"/{LONG}/{LONG}": {"get": operation(LONG[:60], summary=LONG)}, "/m": {"get": operation("WM" * 12)}}
    bank.prod(EVERYONE, quotes=paths)
    with serving(bank.router) as served:
        page = visitor(served, "auditor")
        press(page, "SPARQL", "link")
        page.fill("[name=query]", "SELECT * { ?s ?p ?o }")
        press(page, "Run")
        press(page, "Next page", "link")
        with page.expect_download() as download:
            page.get_by_role("link", name="Download CSV").click()
        assert len(download.value.path().read_text().splitlines()) > 501
        page.go_back()
        expect(page.locator("#results")).to_contain_text("rows 1 to 500")

        for address in (page.url, "/console/catalog/api?name=quotes"):
            page.goto(address)
            for width in (1280, 390):
                page.set_viewport_size({"width": width, "height": 800})
                assert page.evaluate(OVERFLOWING) == 0, (address, width)

        for operation_id in (one.id for one in bank.router.operations("quotes")):
            page.goto(f"/console/catalog/operation?id={operation_id}")
            assert page.locator(".node text").count()
            assert page.eval_on_selector_all(".node text", SPILLING) == []

        page.goto("/console/catalog?q=standing")
        page.goto("/console/catalog/api?name=quotes")
        press(page, "← Catalog", "link")
        assert page.url.endswith("?q=standing")
