"""Versions, revisions and ids."""

import shutil

import yaml

from tests.support.bank import PAY, QUOTE, operation, parameter, refused, spec


def ids(bank):
    return {f"{one.method} {one.path}": one.id.partition("/")[2] for one in bank.router.operations()}


def test_reformatting_is_no_change(bank):
    first = bank.write("a.json", '{"openapi": "3.0.3", "info": {"title": "T", "x-n": 1.50}, "paths": {}}')
    second = bank.write("b.yaml", yaml.safe_dump({"paths": {}, "info": {"x-n": 1.5, "title": "T"}, "openapi": "3.0.3"}))

    reports = [bank.router.onboard(file, name="a") for file in (first, second)]

    assert [(report.revision, report.apis[0].changed) for report in reports] == [(1, True), (1, False)]


def test_ids_survive_renames_and_moves(bank):
    by_id, by_ref = parameter("id", "path"), parameter("ref", "path")
    bank.add("a", {"/cards/{id}": {"get": operation("getCard", by_id)}, "/search": {"post": operation("search")}})

    provider = bank.add(
        "a", {"/cards/{ref}": {"get": operation("readCard", by_ref)}, "/search": {"get": operation("search")}}
    )

    assert ids(bank) == {"GET /cards/{ref}": "getCard", "GET /search": "search"}
    assert bank.tools.call_api("a/readCard", {"ref": "7"}).operation == "a/getCard"
    assert provider.requests[0].path == "/cards/7"


def test_id_is_never_given_to_another_operation(bank):
    bank.add("a", {"/preview": {"post": operation("run")}})

    bank.add("a", {"/preview": {"post": operation("preview")}, "/transfer": {"post": operation("run")}})

    assert ids(bank) == {"POST /preview": "run", "POST /transfer": "post_transfer"}


def test_removed_operation_gets_its_id_back(bank):
    bank.add("a", QUOTE | PAY)
    bank.add("a", PAY)
    with refused("unknown_operation"):
        bank.tools.describe("a/quote")

    bank.add("a", {"/quote": {"get": operation("another")}})

    assert ids(bank) == {"GET /quote": "quote"}


def test_pinned_version_is_called_as_it_was_and_governed_as_today(bank):
    provider = bank.add("a", QUOTE)
    moved = {"/v2/quote": QUOTE["/quote"]}
    bank.add("a", moved)

    for name in ("a@1/quote", "a/quote"):
        bank.tools.call_api(name, {"symbol": "A"})
    bank.add("a", moved, allowed_environments=["prod"])

    assert [request.path for request in provider.requests] == ["/quote", "/v2/quote"]
    with refused("denied"):
        bank.tools.call_api("a@1/quote", {"symbol": "A"})
    with refused("unknown_operation"):
        bank.tools.call_api("a@9/quote", {"symbol": "A"})


def test_pinning_reaches_no_withdrawn_server_or_credential(bank, monkeypatch):
    monkeypatch.setenv("NEW", "new-key")
    provider = bank.add("a", QUOTE, credential="env:OLD", auth="bearer")
    bank.add("a", QUOTE, credential="env:NEW", auth="bearer")

    bank.tools.call_api("a@1/quote", {"symbol": "A"})
    bank.add("a", QUOTE, server=bank.provider("moved").origin)

    with refused("denied", "no longer used"):
        bank.tools.call_api("a@1/quote", {"symbol": "A"})
    assert [request.headers["Authorization"] for request in provider.requests] == ["Bearer new-key"]


def test_running_router_sees_what_another_publishes(bank):
    bank.add("quotes", QUOTE)
    assert bank.tools.find("make a payment").candidates == ()

    bank.open().onboard(bank.source("payments", PAY))

    assert bank.tools.find("make a payment").candidates[0].operation.id == "payments/pay"


def test_everything_is_rebuilt_from_sql(bank):
    bank.add("quotes", spec(QUOTE))
    bank.restart()
    for folder in (bank.home / "cache", bank.folder / "apis"):
        shutil.rmtree(folder)

    assert bank.tools.find("latest price").candidates[0].operation.id == "quotes/quote"
    assert bank.router.sparql("SELECT ?id { ?op r:id ?id }").rows == ({"id": "quotes/quote"},)
    assert bank.tools.call_api("quotes/quote", {"symbol": "A"}).status == 200
