"""Looking back and moving through the maps, in a real browser."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from router import RouterError
from tests.browser.test_console import press
from tests.support.bank import PAY, QUOTE
from tests.support.server import serving
from tests.workflows import test_runs as runs


def choose_box(page, label):
    with page.expect_navigation():
        page.locator("svg a.node").filter(has=page.get_by_text(label, exact=True)).first.click()


def test_an_admin_finds_an_api_by_owner_compares_downloads_and_rolls_back(bank, visitor):
    bank.configure('environment = "dev"')
    bank.add("quotes", QUOTE, owner="Market Data")
    bank.add("quotes", PAY, owner="Market Data")
    with serving(bank.router) as served:
        page = visitor(served, "admin")
        press(page, "Catalog", "link")
        page.fill("[name=q]", "market data")
        press(page, "Search")
        press(page, "quotes", "link")
        press(page, "Version 1", "link")
        with page.expect_download() as download:
            page.get_by_role("link", name="Download the spec").click()
        assert "/quote" in Path(download.value.path()).read_text()
        press(page, "Compare and roll back", "link")
        expect(page.locator("main")).to_contain_text("POST /payments")
        press(page, "Roll back to version 1")
        expect(page.locator("main")).to_contain_text("Version 1 of quotes is served.")
    assert bank.router.apis()[0].version == 1


def test_the_maps_lead_from_the_estate_to_a_waiting_run(bank, visitor):
    bank.configure('environment = "dev"')
    bank.add("bank", runs.PATHS, domain="Payments")
    payments = runs.Payments(bank)
    payments.status = "Pending"
    with pytest.raises(RouterError, match="will be tried again"):
        payments.onboard(runs.paying()).call_api(*runs.PAY)
    with serving(bank.router) as served:
        page = visitor(served, "admin")
        press(page, "Estate", "link")
        for label in ("Payments", "bank", "flows"):
            choose_box(page, label)
        press(page, "Its dependencies", "link")
        choose_box(page, "consent")
        choose_box(page, "pay")
        press(page, "Open the operation", "link")
        press(page, "Diagram and runs", "link")
        page.locator("a[href*='/workflows/runs/']").click()
        expect(page.locator(".node.focus")).to_contain_text("waiting here")
        press(page, "Cancel the run")
        expect(page.locator("main")).to_contain_text("The run is cancelled.")
