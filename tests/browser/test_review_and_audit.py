from playwright.sync_api import expect

from tests.support.bank import QUOTE
from tests.support.payments_in_review import ATTENDED, TWO, pay, serve_payments
from tests.support.provider import hang_up
from tests.support.server import serving


def press(page, name):
    page.get_by_role("button", name=name).first.click()


def test_two_people_approve_a_payment_and_an_auditor_looks_back(bank, visitor):
    serve_payments(bank, ATTENDED, TWO)
    pay(bank, "9000.00", "Ltd\u202e emcA")
    with serving(bank.router) as served:
        for name, said in (("bob", "It needs 1 more"), ("cat", "can now make it")):
            page = visitor(served, "approver", "auditor", name=name)
            page.goto("/console/review")
            press(page, "Show amounts and payees")
            expect(page.locator("bdi")).to_have_text("Ltd\\u202e emcA")
            page.get_by_role("link", name="payments/pay").click()
            press(page, "Show the exact arguments")
            page.get_by_label("Reason").fill(f"Seen by {name}")
            press(page, "Approve this call")
            expect(page.get_by_role("status")).to_contain_text(said)

        page.goto("/console/audit")
        page.get_by_label("Actor").fill("bob")
        press(page, "Filter")
        expect(page.locator("table")).to_contain_text("bob signed in")
        with page.expect_download() as download:
            press(page, "CSV")
        assert download.value.path().read_bytes().startswith(b"\xef\xbb\xbf")
        page.goto("/console/audit/run?id=run-1")
        expect(page.locator(".timeline")).to_contain_text("cat approved it: Seen by cat")

        page.get_by_label("Reason to see personal values").fill("case 7")
        with page.expect_download() as download:
            press(page, "Download with personal values")
        download.value.save_as(file := bank.folder / "evidence.html")
        page.set_viewport_size({"width": 390, "height": 800})
        page.goto(file.as_uri())
        expect(page.locator("#records")).to_contain_text("9000.00")
        expect(page.locator("#path svg")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_an_admin_withdraws_a_change_and_reconciles_a_payment(bank, visitor):
    serve_payments(bank).answers(hang_up)
    pay(bank, "10.00", "Acme", ends="outcome_unknown")
    proposal = bank.router.onboard(bank.source("quotes", QUOTE, allow_http=True), actor="ann").proposal
    with serving(bank.router) as served:
        page = visitor(served, "admin", name="ann")
        page.goto(f"/console/review/changes/{proposal}")
        press(page, "Withdraw")
        expect(page.get_by_role("status")).to_contain_text("You withdrew")

        page.goto("/console/audit/unsettled")
        press(page, "Show what was sent")
        expect(page.locator("main")).to_contain_text("10.00 GBP")
        page.get_by_label("How it ended").select_option("applied")
        page.get_by_label("How you know").fill("On the statement")
        press(page, "Record")
        expect(page.locator("main")).to_contain_text("No call is waiting")
