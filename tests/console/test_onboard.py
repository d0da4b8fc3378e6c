import html
import json
import re

import pytest

from tests.support.bank import EVERYONE, PAY, PRICE_TICK, QUOTE, Bank, operation, parameter, secured, spec
from tests.support.provider import reply
from tests.support.server import serving, signed_in

SPEC = json.dumps(spec(QUOTE))
MAPPED = f"spec: quotes.json\noperations:\n  quote:\n    provides: {json.dumps(PRICE_TICK)}\n"
DRAFT = "/console/onboard/draft"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    bank = Bank(tmp_path_factory.mktemp("onboard"))
    bank.configure("[server]\nmax_request_bytes = 20000\nmax_upload_bytes = 200000\n")
    yield bank
    bank.close()


@pytest.fixture(scope="module")
def served(shared):
    with serving(shared.router) as served:
        yield served


@pytest.fixture(scope="module")
def admin(served):
    with signed_in(served, "admin") as client:
        yield client


def upload(client, name, data=SPEC, others=(), **fields):
    files = [("spec", ("quotes.json", data)), *(("files", file) for file in others)]
    return client.submit("/console/onboard", files=files, name=name, **fields)


def manifest(page):
    return html.unescape(re.search(r'name="manifest"[^>]*>\n(.*?)</textarea>', page.text, re.DOTALL)[1])


def hidden(page):
    """The list of drafts, which comes after the form, has ids too."""
    return dict(reversed(re.findall(r'type="hidden" name="(id|name|base|seen)" value="([^"]*)"', page.text)))


def press(client, page, step, text=None, **fields):
    return client.submit(DRAFT, **hidden(page), manifest=manifest(page) if text is None else text, step=step, **fields)


def edit(client, name):
    return client.get("/console/onboard/edit", params={"name": name})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_marked_file_reads_like_a_clean_one(admin, encoding):
    page = upload(admin, "marked", SPEC.encode(encoding))
    assert "Still missing" in page.text
    assert "spec: quotes.json" in manifest(page)
    assert manifest(page) == manifest(upload(admin, "marked"))


def test_an_error_is_shown_at_its_line_with_the_text_kept(admin):
    text = f"name: wrong\n{MAPPED}ownr: <b>\n"
    page = press(admin, upload(admin, "wrong"), "submit", text)
    assert page.status_code == 400
    assert "Line 6: unknown key <code>ownr</code>" in page.text
    assert "<b>" not in page.text
    assert manifest(page) == text
    assert press(admin, page, "download", text.replace("\n", "\r\n")).text == text


def test_a_mapping_is_tried_on_a_sample(admin):
    page, fields = upload(admin, "tried"), {"mapping": "PriceTick from GET /quote", "inputs": '{"ticker": "AAPL"}'}
    samples = {
        '{"c": 1, "t": 1700000000}': "2023-11-14",
        '{"t": 1}': "has no <code>price</code>",
        "{": "cannot be read",
    }
    for sample, shown in samples.items():
        assert shown in press(admin, page, "map", f"name: tried\n{MAPPED}", reply=sample, **fields).text


def test_the_placeholder_owner_is_not_published(admin, shared):
    page = upload(admin, "unowned")
    page = press(admin, page, "submit", manifest(page).replace("# owner:", "owner:"))
    assert "placeholder" in page.text
    assert "unowned" not in [api.name for api in shared.router.apis()]


def test_an_edit_keeps_the_rest_and_shows_its_difference_before_it_is_submitted(admin, shared):
    document = secured(QUOTE, {"type": "apiKey", "in": "header", "name": "X-Key"})
    keys = {"owner": "markets", "credential": "env:ANY_NAME", "data_classification": "public"}
    shared.add_quotes("limited", document, rate_limits=["60/minute"], **keys)
    before, page = shared.router.manifest("limited"), edit(admin, "limited")
    assert "an edit here ends the sync" in page.text

    page = press(admin, page, "submit", manifest(page).replace("60/minute", "5/minute"))
    assert "have not seen these changes" in page.text and "0 breaking, 1 review" in page.text
    assert shared.router.manifest("limited") == before

    assert "limited is published" in press(admin, page, "submit").text
    assert shared.router.manifest("limited") == before | {"rate_limits": ["5/minute"]}

    page = edit(admin, "limited")
    press(admin, press(admin, page, "check", manifest(page).replace("5/minute", "60/minute")), "submit")
    assert shared.router.manifest("limited") == before
    assert shared.router.editing.source("limited").kind == "upload"


def test_a_taken_name_says_so_and_a_new_spec_keeps_the_manifest(admin, shared):
    shared.add_quotes("taken", owner="markets")
    page = upload(admin, "taken", json.dumps(spec(QUOTE | PAY)))
    assert "The name taken is taken" in page.text

    page = admin.submit("/console/onboard", id=hidden(page)["id"], name="taken", new_spec_of="taken")
    assert "POST /payments" in page.text.partition('id="changes"')[2].partition("</section>")[0]
    press(admin, page, "submit")
    assert shared.router.manifest("taken")["owner"] == "markets"
    assert {one.id: one.provides for one in shared.router.operations("taken")} == {
        "taken/quote": ("PriceTick",),
        "taken/pay": (),
    }
    assert "is taken" in press(admin, upload(admin, "other"), "submit", "name: taken\nspec: x").text
    assert "keeps that name" in press(admin, edit(admin, "taken"), "submit", "name: other\nspec: x").text


def test_a_change_by_someone_else_is_shown_before_it_could_be_undone(admin, shared):
    shared.add("raced", QUOTE, owner="one")
    page = press(admin, edit(admin, "raced"), "check")
    shared.add("raced", QUOTE, owner="two")
    page = press(admin, page, "submit")
    assert "version 2 is served now" in page.text
    assert shared.router.manifest("raced")["owner"] == "two"


@pytest.mark.slow
@pytest.mark.parametrize(("bring", "said"), [("onboard", "from a folder"), ("apply", "from git")])
def test_an_api_from_a_folder_or_git_says_where_to_change_it(bank, bring, said):
    file = bank.source("quotes", QUOTE)
    getattr(bank.router, bring)(bank.folder / "apis")
    with serving(bank.router) as served, signed_in(served, "admin") as admin:
        page = edit(admin, "quotes").text
        assert said in page and str(file) in page and "<textarea" not in page
        refused = admin.submit(DRAFT, name="quotes", base="1", manifest="name: quotes\nspec: x", step="submit")
        assert refused.status_code == 409 and said in refused.text


def test_a_spec_of_several_files_names_those_that_are_missing(admin, shared):
    paths = {"/quote": {"get": operation("quote", {"$ref": "parts/symbol.json"})}}
    symbol = {"name": "symbol", "in": "query", "schema": {"$ref": "../types/short text.json"}}
    page = press(admin, upload(admin, "parted", json.dumps(spec(paths))), "submit")
    assert "<code>parts/symbol.json</code>" in page.text and "is valid" not in page.text

    page = press(admin, page, "check", files=[("files", ("symbol.json", json.dumps(symbol)))])
    assert "<code>types/short text.json</code>" in page.text
    files = [
        ("files", ("types/short text.json", '{"type": "string", "maxLength": 7}')),
        ("files", ("a.png", b"\x89\0")),
    ]
    assert "parted is published" in press(admin, page, "submit", files=files).text
    assert "0..7 chars" in shared.tools.describe("parted/quote").text


def test_one_file_does_not_stand_for_two_of_its_name(admin):
    paths = {f"/{name}": {"$ref": f"{name}/item.json"} for name in "ab"}
    root, items = json.dumps(spec(paths)), {name: json.dumps({"get": operation(name)}) for name in "ab"}
    assert "needs other files: b/item.json" in upload(admin, "twins", root, [("item.json", items["a"])]).text
    folder = [("api/quotes.json", root), *((f"api/{name}/item.json", text) for name, text in items.items())]
    assert "twins has 2 operations" in upload(admin, "twins", root, folder).text


def test_a_large_spec_is_read_and_one_past_the_limit_gets_a_page(admin, served):
    assert "is valid" in upload(admin, "large", SPEC + " " * 100_000).text
    page = upload(admin, "larger", SPEC + " " * 200_000)
    assert (page.status_code, page.headers["content-type"][:9]) == (413, "text/html")
    assert "200,000 bytes" in page.text
    assert served.http.post("/console/sign-in", data={"key": "x" * 30_000}).status_code == 413


def test_a_draft_outlasts_the_session_and_is_its_authors_alone(served, admin):
    with signed_in(served, "admin", name="writer") as first:
        page = press(first, upload(first, "kept"), "check", "name: kept\nunfinished")
        first.submit("/console/sign-out")
    address = f"{DRAFT}?id={hidden(page)['id']}"
    assert admin.get(address).status_code == 404
    with signed_in(served, "admin", name="writer") as second:
        assert address in second.get("/console/onboard").text
        assert manifest(second.get(address)) == "name: kept\nunfinished"
        assert address not in press(second, page, "discard").text


def test_inferred_entries_show_their_evidence_and_are_accepted_or_switched_off(admin, served, shared):
    items = {"type": "object", "properties": {"items": {"type": "array", "items": {"type": "object"}}}}
    listed = {"200": {"description": "OK", "content": {"application/json": {"schema": items}}}}
    paths = {
        f"/{name}": {"get": operation(name, parameter("page", kind="integer")) | {"responses": listed}} for name in "ab"
    }
    shared.add("paged", paths, infer=True, operations={"a": {"owner": "lists"}})
    first, second = shared.router.editing.inferred("paged")
    with signed_in(served, "auditor") as auditor:
        page = auditor.get("/console/onboard/inferred?name=paged").text
        assert first.evidence.partition("`")[0] in html.unescape(page) and "Switch off" not in page
        assert auditor.submit("/console/onboard/inferred", name="paged", entry=first.id).status_code == 403

    page = admin.submit("/console/onboard/inferred", name="paged", entry=first.id, verdict="accept")
    assert "are now written: <code>pagination</code>" in page.text
    page = admin.submit("/console/onboard/inferred", id=hidden(page)["id"], entry=second.id, verdict="off")
    press(admin, page, "submit")
    assert shared.router.editing.inferred("paged") == []
    assert shared.router.manifest("paged")["operations"] == {
        "GET /a": {"owner": "lists", "pagination": first.value},
        "GET /b": {"not_inferred": ["pagination"]},
    }
    assert admin.submit("/console/onboard/inferred", name="paged", entry=first.id).status_code == 409


@pytest.mark.slow
def test_on_a_fresh_home_the_suggested_credential_is_granted_once_it_was_shown(bank, monkeypatch):
    monkeypatch.setenv("QUOTES_KEY", "a-secret")
    provider = bank.provider("quotes").answers(reply({"c": 7}))
    document = secured(QUOTE, {"type": "apiKey", "in": "header", "name": "X-Key"}) | {
        "servers": [{"url": provider.origin}]
    }
    with serving(bank.router) as served, signed_in(served, "admin") as admin:
        page = upload(admin, "quotes", json.dumps(document))
        page = press(admin, page, "submit", manifest(page).replace("# credential:", "credential:"))
        assert "This requests a grant" in page.text and bank.router.apis() == []
        assert "/console/catalog/api?name=quotes" in press(admin, page, "submit").text
    assert bank.tools.call_api("quotes/quote", {"symbol": "A"}).data == {"c": 7}


@pytest.mark.slow
def test_in_prod_a_submission_waits_and_its_draft_outlasts_a_rejection(bank):
    bank.prod(EVERYONE)
    with serving(bank.router) as served, signed_in(served, "admin") as admin, signed_in(served, "auditor") as auditor:
        assert upload(auditor, "quotes").status_code == 403
        draft = upload(admin, "quotes")
        page = press(admin, draft, "submit")
        (proposal,) = bank.router.review.list("pending")
        assert proposal.proposed_by == "the-admin"
        assert f"/console/review/changes/{proposal.id}" in page.text

        bank.router.review.reject(proposal.id, reason="No owner.", actor="reviewer")
        assert "rejected" in admin.get("/console/onboard").text
        press(admin, draft, "submit", manifest(draft) + "owner: markets\n")
        bank.router.review.approve(bank.router.review.list("pending")[0].id, actor="reviewer")
        assert "Your drafts" not in admin.get("/console/onboard").text
