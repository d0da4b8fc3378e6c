"""A pinned spec that changes upstream is held for review."""

import pytest

from tests.support.bank import PAY, QUOTE, refused, spec
from tests.support.provider import reply


def synced(bank):
    [source] = bank.router.sync(actor="cron").sources
    return source


@pytest.fixture(params=["onboard", "apply"])
def vendor(bank, request):
    """Serves a spec that prod has pinned, and whose safe changes would otherwise need no review."""
    vendor = bank.provider("vendor").answers(reply(spec(QUOTE)))
    bank.configure('environment = "prod"')
    keys = {"name": "quotes", "spec": f"{vendor.origin}/spec.json", "publish_safe_changes": True}
    file = bank.write("catalog/quotes.yaml", keys | {"spec_sha256": "0" * 64})
    with refused("invalid_spec", "spec_sha256") as caught:
        bank.router.onboard(file, actor="ci")
    file.write_text(file.read_text().replace("0" * 64, caught.value.message[-65:-1]))
    bank.approved(getattr(bank.router, request.param)(file.parent, actor="ci"))
    return vendor.answers(reply(spec(QUOTE | PAY)))


def test_it_is_served_only_once_approved(bank, vendor):
    first, again = synced(bank), synced(bank)

    assert (first.status, again.status, again.proposal) == ("held", "held", first.proposal)
    assert len(bank.router.operations()) == 1

    bank.router.review.approve(first.proposal, actor="reviewer")

    assert synced(bank).status == "unchanged" and len(bank.router.operations()) == 2
    assert bank.router.manifest("quotes")["spec_sha256"] in first.message

    vendor.answers(reply(spec(QUOTE | PAY | {"/other": {"get": {"responses": {"200": {"description": "OK"}}}}})))

    assert synced(bank).status == "held" and len(bank.router.operations()) == 2


def test_a_rejected_change_is_not_proposed_again(bank, vendor):
    bank.router.review.reject(synced(bank).proposal, reason="untested", actor="reviewer")

    assert synced(bank).status == "declined" and len(bank.router.operations()) == 1


def test_the_proposal_goes_when_the_vendor_takes_the_change_back(bank, vendor):
    assert synced(bank).proposal
    vendor.answers(reply(spec(QUOTE)))

    assert synced(bank).status == "unchanged" and bank.router.review.list() == []
