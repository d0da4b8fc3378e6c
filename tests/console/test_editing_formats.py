"""An edit keeps an API whole, whatever its spec was made from."""

import json

import pytest

from tests.console.test_onboard import edit, manifest, press
from tests.sources import test_graphql as graphql
from tests.support.bank import PAY, QUOTE, spec
from tests.support.graph_server import GraphServer
from tests.support.provider import reply
from tests.support.server import serving, signed_in
from tests.workflows import test_runs as runs

pytestmark = pytest.mark.slow


@pytest.fixture
def admin(bank):
    with serving(bank.router) as served, signed_in(served, "admin") as client:
        yield client


def give_an_owner_twice(bank, admin, name):
    """The second edit starts from a version that the first one submitted."""
    router = bank.router
    before, document = router.manifest(name), router.inventory.spec_text(name, 1)
    for number, owner in enumerate(("first", "second"), 2):
        page = edit(admin, name)
        text = manifest(page).replace("owner: first\n", "") + f"owner: {owner}\n"
        assert f"{name} is published" in press(admin, press(admin, page, "check", text), "submit").text
        assert router.manifest(name) == before | {"owner": owner}
        assert router.inventory.spec_text(name, number) == document


@pytest.mark.parametrize("live", [False, True])
def test_a_graphql_api_is_still_called_as_one(bank, admin, live):
    server = GraphServer(bank.provider("bank"))
    graphql.onboard(bank, server, live=live, infer=True)
    give_an_owner_twice(bank, admin, "bank")
    assert bank.tools.call_api("bank/customer", {"id": "c1"}).data["id"] == "c1"


def test_a_workflow_still_runs(bank, admin):
    bank.add("bank", runs.PATHS)
    runs.Payments(bank).onboard(runs.paying())
    give_an_owner_twice(bank, admin, "flows")
    bank.tools.call_api(*runs.PAY)
    assert bank.provider("bank").requests[-1].target == "/payments"


def test_an_overlay_stays_applied_and_a_new_spec_needs_it_again(bank, admin):
    overlay = {"overlay": "1.1.0", "actions": [{"target": "$.info", "update": {"title": "Mended"}}]}
    file = bank.write("apis/quotes/fix.yaml", overlay)
    bank.add("quotes", QUOTE, overlays=["fix.yaml"])
    give_an_owner_twice(bank, admin, "quotes")

    page = edit(admin, "quotes")
    assert "cannot change" in press(admin, page, "submit", manifest(page).replace("fix.", "other.")).text
    page = press(admin, page, "check", files=[("spec", ("new.json", json.dumps(spec(QUOTE | PAY))))])
    assert "<code>fix.yaml</code>" in page.text
    page = press(admin, page, "check", files=[("files", ("fix.yaml", file.read_text()))])
    done = press(admin, page, "submit").text
    assert "<h1>Edit quotes" in done and "quotes is published" in done
    assert "Mended" in bank.router.inventory.spec_text("quotes", bank.router.apis()[0].version)


def test_an_edit_follows_a_url_without_showing_its_query(bank):
    host = bank.provider("specs").answers(reply(spec(QUOTE)))
    bank.configure(f'[server]\nallowed_spec_urls = ["{host.origin}"]\n')
    bank.router.onboard(f"{host.origin}/quotes.json?token=operators-own", name="quotes")
    with serving(bank.router) as served, signed_in(served, "admin") as admin:
        opened = edit(admin, "quotes")
        checked = press(admin, opened, "check", manifest(opened) + "owner: markets\n")
        done = press(admin, checked, "submit")
    assert "quotes is published" in done.text
    assert not any("operators-own" in page.text for page in (opened, checked, done))
    assert [one.status for one in bank.router.sync().sources] == ["unchanged"]
    assert host.requests[-1].target == "/quotes.json?token=operators-own"
