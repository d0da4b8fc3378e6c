"""Which source a sync follows changes only with an approval."""

import json
import threading
from functools import partial

import pytest

from tests.support.bank import EVERYONE, refused
from tests.sync.site import api as api_without_server
from tests.sync.site import served, statuses

# With a server of its own, a spec is the same version wherever it is read from.
api = partial(api_without_server, servers=[{"url": "https://here.invalid"}])
WAYS = ["upload", "url", "manifest", "file", "folder"]


@pytest.fixture(autouse=True)
def approved_folder(bank, site):
    bank.configure(f'environment = "prod"\n[server]\nallowed_spec_urls = ["{site.provider.origin}/"]')
    bank.write("apis/x.json", api("a"))
    bank.write("apis/y.json", api("a"))
    bank.approved(bank.router.onboard(bank.folder / "apis", actor="admin"))


@pytest.fixture
def offer(bank, site):
    """Propose a spec for an API from another source than the approved folder."""

    def propose(way, document, name="x"):
        url, file = site.put(f"/{name}.json", document), bank.write(f"elsewhere/{name}.json", document)
        if way in ("file", "folder"):
            return bank.router.onboard(file if way == "file" else file.parent, actor="ann")
        given = {
            "upload": {"spec_text": json.dumps(document), "name": name},
            "url": {"url": url, "name": name},
            "manifest": {"manifest_text": json.dumps({"name": name, "spec": url})},
        }
        return bank.router.submissions.submit(**given[way], actor="ann")

    return propose


def sync(bank):
    return statuses(bank.router.sync(actor="nightly"))


def reject(bank, report):
    bank.router.review.reject(report.proposal, reason="not ours", actor="reviewer")


def approve_all(bank):
    bank.router.review.approve(*(one.id for one in bank.router.review.list()), actor="reviewer")


def change_other_sources(bank, site, name="x"):
    site.put(f"/{name}.json", api("a", "other", "later"))
    bank.write(f"elsewhere/{name}.json", api("a", "other", "later"))


@pytest.mark.parametrize("way", WAYS)
def test_after_a_rejection_the_approved_source_alone_is_followed(bank, site, offer, way):
    reject(bank, offer(way, api("a", "other")))
    bank.restart()
    change_other_sources(bank, site)
    bank.write("apis/y.json", json.dumps(api("a"), indent=2))

    assert (sync(bank), bank.router.review.list()) == ({"x": "unchanged", "y": "unchanged"}, [])
    bank.write("apis/x.json", api("a", "b"))
    assert sync(bank) == {"x": "pending", "y": "unchanged"}
    approve_all(bank)
    assert served(bank.router) == ["x/a", "x/b", "y/a"]


def test_a_file_is_still_synced_after_a_rejected_upload(bank, offer):
    bank.approved(bank.router.onboard(bank.write("z.json", api("a")), actor="admin"))
    reject(bank, offer("upload", api("a", "other"), name="z"))
    bank.write("z.json", api("a", "b"))

    assert sync(bank)["z"] == "pending"


@pytest.mark.parametrize("way", ["url", "folder"])
def test_a_new_api_is_not_read_while_it_waits_nor_after_its_rejection(bank, site, offer, way):
    report = offer(way, api("a"), name="new")
    change_other_sources(bank, site, "new")
    site.sent.clear()

    assert sync(bank)["new"] == "pending"
    reject(bank, report)
    assert (sync(bank), bank.router.review.list(), site.sent) == ({"x": "unchanged", "y": "unchanged"}, [], [])


@pytest.mark.parametrize("way", WAYS)
def test_after_an_approval_the_new_source_alone_is_followed(bank, site, offer, way):
    report = offer(way, api("a", "other"))
    bank.write("apis/x.json", api("a", "b"))
    assert [one.proposal for one in bank.router.sync("x", actor="nightly").sources] == [report.proposal]
    bank.restart()
    bank.approved(report)
    bank.write("apis/x.json", api("a", "b", "c"))
    change_other_sources(bank, site)

    for _ in range(2):
        found = sync(bank)
        assert found == {"x.json": "declined", "y": "unchanged"} | ({} if way == "upload" else {"x": "pending"})
    assert served(bank.router) == ["x/a", "x/other", "y/a"]


@pytest.mark.parametrize("way", ["upload", "url", "file"])
def test_another_source_for_the_same_content_needs_an_approval_too(bank, offer, way):
    report = offer(way, api("a"))

    (item,) = bank.router.review.show(report.proposal).items
    assert (item.level, "apis/x.json" in item.changes[-1].message) == ("review", True)
    with refused("denied"):
        bank.router.review.approve(report.proposal, actor="ann")
    reject(bank, report)
    assert sync(bank) == {"x": "unchanged", "y": "unchanged"}
    bank.approved(offer(way, api("a")))
    assert str(bank.folder / "apis/x.json") not in [one.source for one in bank.router.sync(actor="nightly").sources]
    assert (offer(way, api("a")).proposal, len(bank.router.review.history())) == (None, 1)


def test_onboarding_the_folder_again_takes_its_api_back_after_a_rollback(bank, offer):
    bank.approved(offer("upload", api("a", "other")))
    bank.approved(bank.router.review.rollback("x", actor="admin"))
    assert sync(bank) == {"y": "unchanged"}

    bank.approved(bank.router.onboard(bank.folder / "apis", actor="admin"))
    assert sync(bank) == {"x": "unchanged", "y": "unchanged"}


def test_a_replaced_file_can_become_another_api(bank, offer):
    bank.approved(offer("url", api("a", "other")))
    bank.write("apis/x.json", {"name": "z", "spec": str(bank.write("z.json", api("a")))})

    assert sync(bank) == {"x": "unchanged", "y": "unchanged", "z": "pending"}


def test_the_same_version_from_two_sources_is_two_proposals(bank, offer):
    first, second = offer("url", api("a", "other")), offer("upload", api("a", "other"))

    with refused("conflict", "superseded"):
        bank.approved(first)
    bank.approved(second)
    assert sync(bank) == {"y": "unchanged"}


def test_a_stale_proposal_changes_no_source(bank, offer):
    bank.write("elsewhere/y.json", api("a", "b"))
    stale = offer("folder", api("a"))
    bank.approved(offer("upload", api("a", "other")))

    with refused("conflict", "x has changed"):
        bank.approved(stale)
    reject(bank, stale)
    assert [one.source for one in bank.router.sync(actor="nightly").sources] == [str(bank.folder / "apis/y.json")]
    assert [one.state for one in bank.router.review.versions("x")] == ["replaced", "served"]


@pytest.mark.parametrize("changed", [True, False])
def test_a_checkout_replaces_the_sources_only_once_it_is_approved(bank, changed):
    bank.approved(bank.router.policy.load(bank.write("checkout/rules.cedar", EVERYONE), actor="admin"))
    bank.write("checkout/x.json", api("a", "b") if changed else api("a"))
    bank.write("checkout/y.json", api("a"))

    reject(bank, bank.router.apply(bank.folder / "checkout", actor="ci"))
    assert sync(bank) == {"x": "unchanged", "y": "unchanged"}
    bank.approved(bank.router.apply(bank.folder / "checkout", actor="ci"))
    with refused("not_found", "no source"):
        sync(bank)
    assert bank.router.apply(bank.folder / "checkout", actor="ci").proposal is None


def test_a_rejected_retirement_or_rollback_leaves_the_sync_as_it_was(bank):
    bank.write("apis/x.json", api("a", "b"))
    sync(bank)
    approve_all(bank)
    reject(bank, bank.router.review.retire("x", actor="admin"))
    reject(bank, bank.router.review.rollback("x", actor="admin"))
    bank.write("apis/x.json", api("a", "b", "c"))

    assert sync(bank) == {"x": "pending", "y": "unchanged"}


def test_a_rejected_manifest_does_not_set_the_schedule(bank):
    bank.approved(bank.router.onboard(bank.source("z", api("a")), actor="admin"))
    bank.source("z", api("a"), schedule="@yearly")
    reject(bank, bank.router.sync("z", actor="nightly").sources[0])
    bank.clock.advance(days=1)

    stop = threading.Event()
    bank.router.schedule(stop, actor="nightly", on_report=lambda _: stop.set())

    assert statuses(bank.router.sync_reports()[0]) == {"x": "unchanged", "y": "unchanged", "z": "declined"}


def test_proposing_a_rejected_version_again_does_not_let_a_sync_publish_it(bank):
    bank.approved(bank.router.onboard(bank.source("z", api("a"), publish_safe_changes=True), actor="admin"))
    manifest = bank.source("z", api("a", "b"), publish_safe_changes=True)
    reject(bank, bank.router.onboard(manifest, actor="admin"))
    again = bank.router.onboard(manifest, actor="admin")

    assert (sync(bank)["z"], "z/b" in served(bank.router)) == ("pending", False)
    bank.approved(again)
    assert (sync(bank)["z"], "z/b" in served(bank.router)) == ("unchanged", True)


@pytest.mark.parametrize("way", WAYS)
def test_a_waiting_change_of_source_is_listed_while_the_approved_source_is_unchanged(bank, offer, way):
    proposal = offer(way, api("a", "other")).proposal

    listed = [(one.status, one.proposal, one.version) for one in bank.router.sync("x", actor="nightly").sources]

    assert listed == [("pending", proposal, 2)]
