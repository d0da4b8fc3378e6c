"""The console in a real browser."""

import re
from contextlib import suppress

from playwright.sync_api import expect

from router import Caller, RouterError
from tests.support.bank import EVERYONE, PAY, QUOTE, operation, parameter, spec
from tests.support.provider import reply
from tests.support.server import serving

MARKUP = "</textarea></pre></title>\"'><img class=planted src=/planted><script class=planted>alert(1)</script>"
PROSE = f"{MARKUP} <img class=planted src=/planted alt"
"""Onboarding strips whole tags from prose. One that is left open reaches the pages."""
ATTENDED = """@id("ask-first") forbid (principal, action == Action::"call_unattended", resource)
when { resource.effect == "write" };"""


def press(page, name, role="button"):
    with page.expect_navigation():
        page.get_by_role(role, name=name, exact=True).click()


def upload(page, file, name):
    page.goto("/console/onboard")
    page.set_input_files("[name=spec]", file)
    page.fill("[name=name]", name)
    press(page, "Read the spec")


def test_a_spec_goes_from_upload_through_a_second_person_to_an_audited_call(bank, visitor):
    bank.prod(EVERYONE)
    provider = bank.provider("quotes").answers(reply({"c": 7}))
    with serving(bank.router) as served:
        author = visitor(served, "admin", "approver", name="author")
        upload(author, bank.write("quotes.json", spec(QUOTE)), "quotes")
        draft = re.sub(r"(?m)^server:.*$", "", author.input_value("[name=manifest]"))
        author.fill("[name=manifest]", f"{draft}\nserver: {provider.origin}\nallow_http: true\n")
        press(author, "Submit for review")
        press(author, "See the proposal", "link")
        expect(author.get_by_role("button", name="Withdraw")).to_be_visible()
        expect(author.get_by_role("button", name="Approve and publish")).to_have_count(0)
        assert bank.router.apis() == []

        second = visitor(served, "approver", "auditor", name="second")
        press(second, "Review", "link")
        press(second, "quotes", "link")
        press(second, "Approve and publish")
        expect(second.locator("main")).to_contain_text("Published as revision")

        result = bank.tools.call_api("quotes/quote", {"symbol": "AAPL"})
        assert result.data == {"c": 7}
        press(second, "Audit", "link")
        second.locator(f'a[href*="/audit/call/{result.audit_id}"]').first.click()
        second.wait_for_url("**/audit/call/*")
        expect(second.locator("main")).to_contain_text("quotes/quote")
        expect(second.locator("main")).to_contain_text("advisor")


def test_markup_in_a_spec_does_nothing_on_any_page(bank, visitor):
    text = {"summary": f"Latest price {PROSE}", "description": PROSE}
    paths = {"/quote": {"get": operation("quote", parameter("symbol") | {"description": PROSE}, **text)}}
    document = spec(paths | PAY, info={"title": PROSE, "description": PROSE, "version": "1"})
    bank.prod(EVERYONE, ATTENDED, quotes=(document, {"owner": MARKUP}))
    bank.provider("quotes").answers(reply({"said": MARKUP}))
    tools = bank.router.toolbox(Caller(agent="advisor"), run_id="run-1")
    tools.call_api("quotes/quote", {"symbol": MARKUP})
    with suppress(RouterError):
        tools.call_api("quotes/pay", {"body": {"to": MARKUP}})
    bank.source("quotes", document | {"paths": paths}, allow_http=True, owner=f"{MARKUP}!")
    bank.router.sync(actor="nightly")

    with serving(bank.router) as served:
        page, shown = visitor(served, "admin", "approver", "auditor"), set()

        def inspect(kind):
            assert page.locator(".planted, script").count() == 0, page.url
            if "class=planted" in page.locator("body").text_content():
                shown.add(kind)

        waiting, seen = ["/console/catalog"], set()
        while waiting:
            address = waiting.pop()
            # One page of each shape, but every operation.
            shape = address if "quotes" in address and "audit" not in address else re.sub(r"=[^&]*", "", address)
            is_download = address.partition("?")[0].endswith(("/download", ".json"))
            if shape not in seen and not is_download:
                seen.add(shape)
                assert page.goto(address).status == 200, address
                inspect("/".join(address.partition("?")[0].split("/")[2:4]))
                waiting += page.eval_on_selector_all(
                    "a[href^='/console/']", "all => all.map(one => one.getAttribute('href').split('#')[0])"
                )
        page.goto(f"/console/review/calls/{bank.router.approvals.list()[0].id}")
        press(page, "Show the exact arguments")
        inspect("review/calls")
        upload(page, bank.write("again.json", document), "again")
        inspect("onboard")
        for kind, field, value, button in (
            ("try", "intent", "latest price", "Try"),
            ("sparql", "query", 'SELECT ?o { ?s ?p ?o FILTER CONTAINS(STR(?o), "planted") }', "Run"),
        ):
            page.goto(f"/console/{kind}")
            page.fill(f"[name={field}]", value)
            press(page, button)
            inspect(kind)
    assert shown >= {"catalog/api", "catalog/operation", "review/calls", "review/changes", "onboard", "try", "sparql"}


def test_a_change_is_rejected_by_keyboard_alone(bank, visitor):
    bank.prod(EVERYONE)
    bank.router.onboard(bank.source("quotes", QUOTE, allow_http=True), actor="author")
    with serving(bank.router) as served:
        page = visitor(served, "approver", name="second")

        def tab_to(target):
            for _ in range(30):
                page.keyboard.press("Tab")
                if target.evaluate("one => one === document.activeElement"):
                    marks = "one => getComputedStyle(one).outlineStyle + getComputedStyle(one).boxShadow"
                    assert target.evaluate(marks) != "nonenone", "The focus cannot be seen."
                    return
            raise AssertionError(f"Tab never reaches {target}.")

        def follow(role, name):
            tab_to(page.get_by_role(role, name=name, exact=True))
            with page.expect_navigation():
                page.keyboard.press("Enter")

        follow("link", "Review")
        follow("link", "quotes")
        tab_to(page.get_by_label("Reason"))
        page.keyboard.type("Wrong server")
        follow("button", "Reject")
        follow("button", "Sign out")
        expect(page.get_by_role("heading")).to_have_text("Sign in")
    (proposal,) = bank.router.review.list("rejected")
    assert (proposal.decided_by, proposal.reason) == ("second", "Wrong server")
