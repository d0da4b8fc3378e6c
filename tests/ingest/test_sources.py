"""Files, folders and URLs."""

import json

import pytest

from tests.support.bank import PAY, QUOTE, refused, secured, spec
from tests.support.provider import reply


def serve(bank, files):
    def answer(handler):
        found = files.get(handler.received.path)
        (found if callable(found) else reply(found, 404 if found is None else 200))(handler)

    return bank.provider("docs").answers(answer)


@pytest.mark.parametrize(
    ("content", "mentions"),
    [
        ("openapi: 3.0.0\npaths:\n  /a: [\n", "line 4"),
        ("<!DOCTYPE html><html>", "sign-in page"),
        ("title: x", "not a spec"),
        ("", "not a spec"),
    ],
)
def test_file_that_is_no_spec_changes_nothing(bank, content, mentions):
    bank.add("quotes", QUOTE)

    with refused("invalid_spec", "bad.yaml", mentions):
        bank.router.onboard(bank.write("bad.yaml", content), name="quotes")

    assert [(api.name, api.version) for api in bank.router.apis()] == [("quotes", 1)]
    assert bank.tools.find("price").revision == 1


def test_folder_reports_bad_files_and_takes_the_rest_in_one_revision(bank):
    bank.source("quotes", QUOTE)
    bank.source("faulty", QUOTE, ownr="x")
    bank.write("apis/cards/openapi.json", spec(PAY))
    bank.write("apis/cards/limits.json", spec(PAY))
    bank.write("apis/cards/parts/id.yaml", "name: id\nin: query\ndeprecated: true")
    bank.write("apis/package.json", {"name": "docs", "license": "MIT"})
    bank.write("apis/broken.yaml", "openapi: 3.0.0\npaths: {")
    bank.write("apis/notes.txt", "not a spec")
    bank.write("apis/.git/config.json", "{")

    report = bank.router.onboard(bank.folder / "apis")

    assert sorted(api.name for api in report.apis) == ["cards", "cards-limits", "quotes"]
    assert [one.source.rpartition("apis/")[2] for one in report.rejected] == ["broken.yaml", "faulty/manifest.yaml"]
    assert report.revision == 1


@pytest.mark.parametrize("rest", ["spec: quotes.json\nrate_limits: [1/day", "spec: qoutes.json", "sepc: quotes.json"])
def test_spec_of_a_faulty_manifest_does_not_go_in_bare(bank, rest):
    bank.write("apis/quotes.json", spec(QUOTE))
    bank.write("apis/quotes.manifest.yaml", f"name: quotes\n{rest}")

    report = bank.router.onboard(bank.folder / "apis")

    assert report.rejected
    assert bank.router.apis() == []


def test_defaults_reach_specs_below_them_however_they_are_onboarded(bank):
    provider = bank.provider("gateway")
    bank.write("apis/_defaults.yaml", {"server": provider.origin, "owner": "platform", "bind": {"Not-Here": "x"}})
    bank.write("apis/markets/_defaults.yaml", "owner: markets")
    quotes = bank.write("apis/markets/quotes.json", spec(QUOTE))
    bank.write("apis/payments.json", spec(PAY))

    bank.router.onboard(bank.folder / "apis")

    assert {api.name: api.owner for api in bank.router.apis()} == {"markets-quotes": "markets", "payments": "platform"}
    assert bank.tools.call_api("payments/pay", {"body": {}}).status == 200
    assert not bank.router.onboard(quotes, name="markets-quotes").apis[0].changed


def test_reference_outside_the_folder_needs_a_wider_root(bank):
    bank.write("shared/item.json", QUOTE["/quote"])
    paths = {"/quote": {"$ref": "../../shared/item.json"}}

    with refused("invalid_spec", "root"):
        bank.add("quotes", paths)
    bank.add("quotes", paths, root="../..")

    assert [one.id for one in bank.router.operations()] == ["quotes/quote"]


def test_spec_at_a_url_brings_its_siblings_and_its_relative_server(bank):
    document = spec({"/quote": {"$ref": "item.json"}}, servers=[{"url": "/v2"}])
    moved = reply(status=302, headers={"Location": "/docs/quotes.json"})
    files = {
        "/docs/old.json": moved,
        "/docs/quotes.json": document,
        "/docs/item.json": QUOTE["/quote"],
        "/v2/quote": {"c": 1},
    }
    origin = serve(bank, files).origin

    bank.router.onboard(f"{origin}/docs/old.json", name="quotes")

    assert bank.tools.call_api("quotes/quote", {"symbol": "A"}).data == {"c": 1}


def test_redirect_to_another_origin_is_not_followed(bank):
    other = bank.provider("other")
    origin = serve(bank, {"/a.json": reply(status=302, headers={"Location": f"{other.origin}/a.json"})}).origin

    with refused("invalid_spec", "another origin"):
        bank.router.onboard(f"{origin}/a.json")

    assert other.requests == []


def test_remote_manifest_may_use_only_allowed_credentials(bank):
    target = bank.provider("quotes").origin
    manifest = {"name": "quotes", "spec": "spec.json", "server": target, "credential": "env:KEY"}
    document = secured(QUOTE, {"type": "http", "scheme": "bearer"})
    url = serve(bank, {"/manifest.json": manifest, "/spec.json": document}).origin + "/manifest.json"

    with refused("invalid_spec", "env:KEY", "ingest.allow"):
        bank.router.onboard(url)
    bank.configure(f'[[ingest.allow]]\ncredential = "env:KEY"\norigin = "{target}"')

    assert bank.router.onboard(url).apis[0].operations == 1


def test_remote_manifest_cannot_name_a_local_file(bank):
    local = bank.write("local.json", spec(QUOTE))
    origin = serve(bank, {"/m.json": json.dumps({"name": "x", "spec": local.as_uri()})}).origin

    with refused("invalid_spec", "own origin"):
        bank.router.onboard(f"{origin}/m.json")


@pytest.mark.parametrize("source", ["http://[bad", "a" * 300, "no/such.yaml", "nul\x00"])
def test_unusable_location_is_an_error(bank, source):
    with refused("invalid_spec"):
        bank.router.onboard(source)
