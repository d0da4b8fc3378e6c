"""Try and Operations in a real browser."""

from playwright.sync_api import expect

from tests.browser.test_console import press
from tests.console.test_trials import SETTINGS, paying, script
from tests.console.test_try_verdicts import PAY, payment
from tests.events.world import RULES, TERMS, destination, pay
from tests.support.server import serving


def test_an_admin_tries_a_payment_and_then_stops_its_api(bank, visitor):
    key = {"credential": f"file:{bank.write('key', 'the-real-secret')}"}
    bank.prod(*RULES, settings=SETTINGS + destination(bank, "hook"), pay=(PAY, TERMS | key))
    pay(bank.tools, 30)
    script(bank.router, paying(60))
    with serving(bank.router) as served:
        page = visitor(served, "admin")
        main = page.locator("main")
        press(page, "Try", "link")
        page.get_by_text("Say what to plan").click()
        for name, value in payment(80).items():
            page.fill(f"[name={name}]", value)
        press(page, "Try")
        expect(main).to_contain_text("pay/pay would wait for approval")

        press(page, "A conversation", "link")
        page.fill("[name=question]", "Pay Okafor 60 GBP")
        press(page, "Send")
        press(page, "Confirm")
        page.reload()
        expect(main.get_by_text("Confirmed and sent")).to_have_count(1)

        press(page, "Operations", "link")
        page.fill("[name=name]", "pay")
        page.fill("[name=reason]", "Incident 7")
        press(page, "Suspend")
        press(page, "Lift the suspension of pay")
        expect(main).to_contain_text("Nothing is suspended")
        press(page, "Totals used", "link")
        expect(main).to_contain_text("70 GBP")
        press(page, "Event delivery", "link")
        press(page, "Deliver now")
        expect(main).to_contain_text("Delivery has run.")
    assert len(bank.provider("pay").requests) == 1
