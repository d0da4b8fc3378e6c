from playwright.sync_api import expect

from tests.browser.test_console import press
from tests.support.bank import EVERYONE, operation, secured
from tests.support.server import serving

BOUNDS = '[[ingest.grantable]]\ncredential = "env:{API}_KEY"\norigin = "http://127.0.0.1:*"\n'


def test_a_spec_of_two_files_gets_its_grant_and_is_then_edited(bank, visitor):
    bank.prod(EVERYONE, settings=BOUNDS)
    paths = {"/quote": {"get": operation("quote", {"$ref": "parts/id.json"})}}
    document = secured(paths, {"type": "apiKey", "in": "header", "name": "X-Key"})
    file = bank.write("api/quotes.json", document | {"servers": [{"url": bank.provider("quotes").origin}]})
    bank.write("api/parts/id.json", {"name": "X-Request-ID", "in": "header", "required": True, "schema": {}})
    with serving(bank.router) as served:
        author, second = visitor(served, "admin", name="author"), visitor(served, "approver", name="second")

        def rewrite(old, new):
            author.fill("[name=manifest]", author.input_value("[name=manifest]").replace(old, new))

        def submit_and_approve(shown):
            press(author, "Submit for review")
            press(author, "See the proposal", "link")
            second.goto(author.url)
            expect(second.locator("main")).to_contain_text(shown)
            press(second, "Approve and publish")

        author.goto("/console/onboard")
        author.set_input_files("[name=spec]", file)
        press(author, "Read the spec")
        expect(author.locator("main")).to_contain_text("files that are not here: parts/id.json")
        author.set_input_files("[webkitdirectory]", file.parent)
        rewrite("# credential:", "credential:")
        press(author, "Check")
        submit_and_approve("It requests a grant: the secret env:QUOTES_KEY")

        author.goto("/console/onboard/inferred?name=quotes")
        author.get_by_role("checkbox").check()
        press(author, "Switch off")
        rewrite("infer: true", "infer: true\nrate_limits: [5/minute]")
        press(author, "Check and show the changes")
        expect(author.locator("#changes")).to_contain_text("5/minute")
        submit_and_approve("no longer inferred")
    manifest = bank.router.manifest("quotes")
    assert (manifest["credential"], manifest["rate_limits"]) == ("env:QUOTES_KEY", ["5/minute"])
