"""A manifest's overlays and its pin."""

import hashlib
import json
import re

import pytest
import yaml

from tests.support.bank import PAY, QUOTE, refused, spec
from tests.support.provider import reply

NO_PAYMENTS = {"overlay": "1.0.0", "actions": [{"target": "$.paths['/payments']", "remove": True}]}


def sha256(document):
    return hashlib.sha256(json.dumps(document).encode()).hexdigest()


def content_hash(bank, paths, **manifest):
    with refused("invalid_spec", "spec_sha256") as caught:
        bank.add("quotes", paths, spec_sha256="0" * 64, **manifest)
    return re.search("[0-9a-f]{64}", str(caught.value))[0]


def test_overlays_apply_in_order_and_are_no_sources_of_their_folder(bank):
    rename = {"overlay": "1.1.0", "actions": [{"target": "$.paths.*.*.operationId", "update": "price"}]}
    bank.write("apis/quotes/first.yaml", NO_PAYMENTS)
    bank.write("apis/quotes/second.yaml", rename)
    bank.write("apis/quotes.yaml", rename)
    bank.write("apis/unused.manifest.yaml", rename)
    bank.source("quotes", QUOTE | PAY, overlays=["first.yaml", "second.yaml"])

    report = bank.router.onboard(bank.folder / "apis")

    assert report.rejected == ()
    assert [one.id for one in bank.router.operations()] == ["quotes/price"]


def test_broken_overlay_is_reported_once_through_its_manifest(bank):
    bank.write("apis/quotes/fix.yaml", "overlay: 1.0.0\nactions: [")
    bank.source("quotes", QUOTE, overlays=["fix.yaml"])

    (rejected,) = bank.router.onboard(bank.folder / "apis").rejected

    assert rejected.source.endswith("manifest.yaml")
    assert "fix.yaml" in rejected.message
    assert bank.router.apis() == []


def test_vendor_change_cannot_undo_a_correction(bank):
    bank.write("apis/quotes/fix.yaml", NO_PAYMENTS)
    bank.add("quotes", QUOTE | PAY, overlays="fix.yaml")
    bank.write("apis/quotes/spec.json", spec(QUOTE | {"/v2/payments": PAY["/payments"]}))

    (synced,) = bank.router.sync().sources

    assert synced.status == "failed"
    assert "$.paths['/payments']" in synced.message
    assert [one.id for one in bank.router.operations()] == ["quotes/quote"]


def test_sync_follows_an_edited_overlay(bank):
    bank.write("apis/quotes/fix.yaml", NO_PAYMENTS)
    bank.add("quotes", QUOTE | PAY, overlays="fix.yaml")
    bank.write("apis/quotes/fix.yaml", {"overlay": "1.0.0", "actions": [{"target": "$.info", "update": {}}]})

    (synced,) = bank.router.sync().sources

    assert synced.status == "published", synced.message
    assert len(bank.router.operations()) == 2


@pytest.mark.parametrize("spell", [str, str.upper, "sha256:{}".format])
def test_pinned_url_serves_what_was_tested(bank, spell):
    vendor = bank.provider("vendor").answers(reply(json.dumps(spec(QUOTE))))
    bank.add("quotes", QUOTE, spec=f"{vendor.origin}/spec.json", spec_sha256=spell(sha256(spec(QUOTE))))
    vendor.answers(reply(spec(QUOTE | PAY)))

    (synced,) = bank.router.sync().sources

    assert synced.status == "held" and synced.proposal
    assert "spec_sha256" in synced.message
    assert len(bank.router.operations()) == 1


def test_content_pin_survives_a_move_to_yaml(bank):
    pin = content_hash(bank, QUOTE)
    bank.write("apis/quotes/spec.yaml", yaml.safe_dump(spec(QUOTE)))

    bank.add("quotes", PAY, spec="spec.yaml", spec_sha256=pin)

    assert [one.id for one in bank.router.operations()] == ["quotes/quote"]


def test_pin_covers_the_files_that_a_spec_refers_to(bank):
    paths = {"/quote": {"$ref": "item.json"}}
    bank.write("apis/quotes/item.json", QUOTE["/quote"])
    pin = content_hash(bank, paths)
    bank.add("quotes", paths, spec_sha256=pin)

    with refused("invalid_spec", "spec_sha256"):
        bank.add("quotes", paths, spec_sha256=sha256(spec(paths)))
    bank.write("apis/quotes/item.json", PAY["/payments"])
    with refused("invalid_spec", "spec_sha256"):
        bank.add("quotes", paths, spec_sha256=pin)


def test_hash_of_the_file_does_not_vouch_for_a_fetched_overlay(bank):
    url = bank.provider("vendor").answers(reply(NO_PAYMENTS)).origin + "/fix.json"

    with refused("invalid_spec", "spec_sha256"):
        bank.add("quotes", QUOTE | PAY, overlays=url, spec_sha256=sha256(spec(QUOTE | PAY)))
    bank.add("quotes", QUOTE | PAY, overlays=url, spec_sha256=content_hash(bank, QUOTE | PAY, overlays=url))

    assert len(bank.router.operations()) == 1
