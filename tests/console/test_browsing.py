"""Old versions, dependencies, the estate and workflows."""

import html
import re

import pytest

from router import RouterError
from router.openapi.indentation import indented
from tests.support.bank import EVERYONE, PAY, QUOTE, Bank, operation, parameter, refused, spec
from tests.support.server import serving, signed_in
from tests.workflows import test_runs as runs

TEXT = {"type": "string"}
HOLDER = {
    "type": "object",
    "properties": {"name": TEXT, "email": {**TEXT, "description": "A {brace, and <u>markup in a long note"}},
}
ACCOUNT = {"type": "object", "properties": {"id": TEXT, "holder": HOLDER, "signatory": HOLDER}}
LISTED = {
    "200": {"description": "OK", "content": {"application/json": {"schema": {"type": "array", "items": ACCOUNT}}}}
}
ACCOUNTS = {
    "/accounts": {"get": operation("list", responses=LISTED)},
    "/balances": {"get": operation("balance", parameter("of", required=True))},
}
CARDS = {"/cards": {"get": operation("cards", parameter("account", required=True))}}
BRANCH = [{"name": "short", "type": "goto", "stepId": "funds", "criteria": runs.criteria("$statusCode == 409")}]


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    made = Bank(tmp_path_factory.mktemp("browsing"))
    made.add("quotes", QUOTE, owner="first")
    made.add("quotes", PAY, owner="second")
    needs = {"balance": {"needs": {"of": {"source": "list", "value": "[].id"}}}}
    made.add("accounts", ACCOUNTS, domain="Accounts", personal={"**.email": "Email"}, operations=needs)
    made.add(
        "cards", CARDS, operations={"cards": {"needs": {"account": {"source": "accounts/list", "value": "[].id"}}}}
    )
    made.add_quotes("alpha")
    made.add("bank", runs.PATHS)
    payments = runs.Payments(made)
    payments.status = "Pending"
    with pytest.raises(RouterError, match="will be tried again"):
        payments.onboard(runs.paying(onFailure=BRANCH)).call_api(*runs.PAY)
    made.tools.find("zebra husbandry <b>")
    yield made
    made.close()


@pytest.fixture(scope="module")
def served(bank):
    with serving(bank.router) as served:
        yield served


@pytest.fixture(scope="module")
def client(served):
    with signed_in(served, "admin", "auditor") as client:
        yield client


def read(client, address):
    page = client.get(f"/console/{address}")
    assert page.status_code == 200, page.text
    return page.text


def boxes(page):
    """By label, where each box of a picture leads."""
    found = re.findall(r'class="node[^"]*" href="/console/([^"]+)">\s*<title>(\S+)', page)
    return {label: html.unescape(address) for address, label in found}


def test_an_old_version_opens_with_its_own_operations_and_manifest(client):
    assert "version?name=quotes&amp;number=1" in read(client, "catalog/api?name=quotes")
    page = read(client, "catalog/version?name=quotes&number=1")
    assert "owner: first" in page and "quotes/pay" not in page
    pinned = re.search(r'href="/console/(catalog/operation[^"]+)', page)[1]
    assert "GET /quote" in read(client, pinned)


def test_a_version_downloads_as_it_was_stored(client):
    old = client.get("/console/catalog/download?name=quotes&number=1&part=spec")
    assert (old.json(), old.headers["content-disposition"]) == (
        spec(QUOTE),
        'attachment; filename="quotes-1.spec.json"',
    )
    assert "owner: second" in read(client, "catalog/download?name=quotes&number=2&part=manifest")


def test_a_key_in_a_specs_address_is_in_no_page_or_download(tmp_path):
    bank = Bank(tmp_path)
    host = bank.provider("host").answers(runs.reply(spec(QUOTE)))
    bank.router.onboard(bank.write("m.yaml", {"name": "far", "spec": f"{host.origin}/s.json?key=hush"}))
    manifest = bank.router.inventory.version("far", 1).manifest
    bank.close()
    assert "s.json" in manifest and "hush" not in manifest


def test_a_comparison_rates_each_change_and_offers_a_rollback_only_from_what_is_served(client):
    forward, back = (read(client, f"catalog/compare?name=quotes&{pair}") for pair in ("old=1&new=2", "old=2&new=1"))
    assert all(words in forward for words in ("breaking", "GET /quote", "<code>owner</code>"))
    assert "Roll back to" not in forward and "Roll back to version 1" in back


def test_a_rollback_is_served_at_once_in_dev(bank, client):
    for number, served in ((1, "quotes/quote"), (2, "quotes/pay")):
        page = client.submit("/console/catalog/rollback", name="quotes", to=number)
        assert f"Version {number} of quotes is served." in page.text
        assert [one.id for one in bank.router.operations("quotes")] == [served]
    assert client.submit("/console/catalog/rollback", name="quotes", to=9).status_code == 404


@pytest.mark.slow
def test_a_rollback_waits_for_a_second_person_elsewhere(tmp_path):
    bank = Bank(tmp_path)
    bank.prod(EVERYONE, quotes=QUOTE)
    bank.prod(quotes=PAY)
    with serving(bank.router) as served, signed_in(served, "admin") as client:
        assert "waits for a reviewer" in client.submit("/console/catalog/rollback", name="quotes", to=1).text
    [proposal] = bank.router.review.list()
    assert (proposal.proposed_by, bank.router.apis()[0].version) == ("the-admin", 2)
    bank.close()


def test_an_operation_shows_declared_dependencies_both_ways_and_across_apis(client):
    assert re.search(r"accounts/list</a>.*?\[\]\.id.*?declared", read(client, "catalog/operation?id=cards/cards"), re.S)
    needed_by = read(client, "catalog/operation?id=accounts/list").partition("Needed by")[2]
    assert "accounts/balance" in needed_by and "cards/cards" in needed_by
    assert "flows/pay" in read(client, "catalog/operation?id=bank/pay")


def test_a_reply_is_indented_and_names_each_personal_field(client):
    page = read(client, "catalog/operation?id=accounts/list")
    assert page.count("\n  holder?: {\n    name?: string,\n") == 2
    assert "<code>holder.email</code>" in page and "<code>signatory.email</code>" in page and "<u>" not in page


@pytest.mark.parametrize("text", ['{a: "}", b: string(/^[(]{1, 2}$/), ' + "c: x, " * 20 + "d: y}", "{" + "a: b, " * 30])
def test_indenting_changes_only_white_space(text):
    assert "".join(indented(text).split()) == "".join(text.split())
    assert ("\n  b: string(/^[(]{1, 2}$/),\n" in indented(text)) == text.endswith("}")


def test_one_moves_through_the_map_of_dependencies(client):
    whole = boxes(read(client, "catalog/map?name=accounts"))
    assert whole.keys() == {"list", "balance", "cards"}
    moved = boxes(read(client, whole["cards"]))
    assert moved == {"list": whole["list"], "cards": "catalog/operation?id=cards%2Fcards"}
    assert "No dependency here" in read(client, "catalog/map?name=alpha")


def test_every_api_can_be_reached_through_the_map_of_the_estate(client):
    waiting, pages = ["estate"], {}
    for address in waiting:
        pages[address] = read(client, address)
        waiting += [one for one in boxes(pages[address]).values() if one not in waiting]
    apis = {"quotes", "accounts", "cards", "alpha", "bank", "flows"}
    assert {f"estate?kind=api&name={api}" for api in apis} | {"estate?kind=capability&name=PriceTick"} <= pages.keys()
    assert ">feeds<" in pages["estate?kind=api&name=cards"]
    assert ">is called by<" in pages["estate?kind=api&name=flows"]


def test_personal_fields_are_filtered_by_api_and_class(client):
    assert "**.email" in read(client, "estate/personal?api=accounts&kind=Email")
    assert all("No field is marked" in read(client, f"estate/personal?{query}") for query in ("kind=Iban", "api=cards"))


def test_the_report_keeps_what_was_wanted_until_a_recorded_reveal(bank, client):
    page = read(client, "estate/report")
    assert "Sole providers" in page and "PriceTick" in page and "zebra" not in page
    assert "cards" in client.get("/console/estate/report.json").json()["ownerless"]
    assert "zebra" not in client.submit("/console/estate/report", reason=" ").text
    assert "zebra husbandry &lt;b&gt;" in client.submit("/console/estate/report", reason="Gap review").text
    assert [record.actor for record in bank.records(kind="reveal")] == ["the-admin"]


def test_a_workflow_is_drawn_with_its_retries_and_jumps(served, client):
    assert "flows/pay" in read(client, "workflows")
    page = read(client, "workflows/workflow?id=flows/pay")
    assert list(boxes(page)) == ["consent", "status", "funds", "pay"]
    assert page.count("arrow dashed") == 2 and "retry up to 2 times" in page and "(to funds)" in page
    with signed_in(served, "approver") as approver:
        assert "advisor" in page and "advisor" not in read(approver, "workflows/workflow?id=flows/pay")


def test_a_run_shows_where_it_waits_and_can_be_cancelled(bank, client):
    [run] = bank.router.workflows.runs(workflow="flows/pay")
    assert run.id in read(client, "workflows/runs?state=waiting")
    assert run.id not in read(client, "workflows/runs?workflow=flows/other")
    page = read(client, f"workflows/runs/{run.id}")
    assert "<title>status waiting here" in page
    assert 'href="/console/workflows/runs?workflow=flows/other">← Runs' in page
    assert client.get(f"/console/audit/call/{run.id}").status_code == 200
    assert "The run is cancelled" in client.submit(f"/console/workflows/runs/{run.id}/cancel").text
    assert bank.router.workflows.show(run.id).state == "cancelled"
    with refused("not_found"):
        bank.router.workflows.show("other")


@pytest.mark.parametrize(
    ("address", "status"),
    [
        ("catalog/version?name=quotes&number=9", 404),
        ("catalog/compare?name=../m.yaml&old=1&new=2", 404),
        ("catalog/download?name=%00&number=1&part=spec", 404),
        ("catalog/map?name=none", 404),
        ("estate?kind=domain&name=None", 404),
        ("estate/personal?kind=Shoe", 400),
        ("estate/report?since=soon", 400),
        ("workflows/workflow?id=bank/pay", 404),
        ("workflows/runs?workflow=%00", 400),
    ],
)
def test_a_wrong_address_is_explained(client, address, status):
    page = client.get(f"/console/{address}")
    assert (page.status_code, page.headers["content-type"].startswith("text/html")) == (status, True)
