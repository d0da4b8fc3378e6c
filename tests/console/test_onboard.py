import base64
import html
import json
import re
import zlib

import pytest

from tests.support.bank import PRICE_TICK, QUOTE, Bank, spec
from tests.support.server import serving, signed_in

SPEC = json.dumps(spec(QUOTE))
MANIFEST = f"name: quotes\nspec: quotes.json\noperations:\n  quote:\n    provides: {json.dumps(PRICE_TICK)}\n"
DRAFT = "/console/onboard/draft"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    bank = Bank(tmp_path_factory.mktemp("onboard"))
    with serving(bank.router) as served:
        yield served
    bank.close()


@pytest.fixture(scope="module")
def admin(served):
    with signed_in(served, "admin") as client:
        yield client


def upload(client, data=None, name="quotes"):
    return client.submit("/console/onboard", files={"spec": ("quotes.json", data or SPEC.encode())}, name=name)


def carried(page):
    return re.findall(r'name="carried" value="([^"]+)"', page.text)


def manifest(page):
    return html.unescape(re.search(r'name="manifest"[^>]*>\n(.*?)</textarea>', page.text, re.DOTALL)[1])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_marked_file_reads_like_a_clean_one(admin, encoding):
    page = upload(admin, SPEC.encode(encoding))
    assert "Still missing" in page.text
    assert "spec: quotes.json" in manifest(page)
    once = re.compile(r'name="once" value="\w+"')
    assert once.sub("", page.text) == once.sub("", upload(admin).text)


def test_the_file_is_kept_when_the_name_is_missing(admin):
    page = upload(admin, name="")
    assert "needs a name" in page.text
    assert "name: quotes" in manifest(admin.submit("/console/onboard", carried=carried(page), name="quotes"))


def test_an_error_is_shown_at_its_line_with_the_text_kept(admin):
    text = MANIFEST + "ownr: <b>\n"
    page = admin.submit(DRAFT, carried=carried(upload(admin)), manifest=text, step="submit")
    assert page.status_code == 400
    assert "Line 6: unknown key <code>ownr</code>" in page.text
    assert "<b>" not in page.text
    assert manifest(page) == text


@pytest.mark.parametrize(
    ("reply", "shown"),
    [
        ('{"c": 12.5, "t": 1700000000}', "2023-11-14"),
        ('{"t": 1}', "has no <code>price</code>"),
        ("{", "cannot be read"),
    ],
)
def test_a_mapping_is_tried_on_a_sample(admin, reply, shown):
    fields = {"manifest": MANIFEST, "mapping": "PriceTick from GET /quote", "inputs": '{"ticker": "AAPL"}'}
    assert shown in admin.submit(DRAFT, carried=carried(upload(admin)), reply=reply, step="map", **fields).text


def test_a_carried_spec_is_bounded_and_checked(admin):
    for parts in (base64.urlsafe_b64encode(zlib.compress(b" " * 11_000_000)).decode(), "damaged"):
        assert "damaged or too large" in admin.submit(DRAFT, carried=parts, manifest=MANIFEST).text


def test_the_manifest_downloads_as_edited(admin):
    assert admin.submit(DRAFT, manifest=MANIFEST.replace("\n", "\r\n"), step="download").text == MANIFEST


def test_in_dev_a_submission_is_published(admin, served):
    page = admin.submit(DRAFT, carried=carried(upload(admin)), manifest=MANIFEST, step="submit")
    assert "/console/catalog/api?name=quotes" in page.text
    assert [one.id for one in served.router.operations()] == ["quotes/quote"]


def test_in_prod_a_submission_waits_and_only_an_admin_makes_one(bank):
    bank.prod()
    with serving(bank.router) as served, signed_in(served, "admin") as admin, signed_in(served, "auditor") as auditor:
        assert upload(auditor).status_code == 403
        draft = upload(admin)
        page = admin.submit(DRAFT, carried=carried(draft), manifest=manifest(draft), step="submit")
    (proposal,) = bank.router.review.list("pending")
    assert proposal.proposed_by == "the-admin"
    assert f"/console/review/changes/{proposal.id}" in page.text
