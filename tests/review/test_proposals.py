import json

import pytest

from tests.support.bank import EVERYONE, PAY, QUOTE, refused, secured

PREFIXES = "@prefix r: <urn:kg-api-router:core#> . @prefix api: <urn:kg-api-router:api:> .\n"
AAPL = {"symbol": "AAPL"}


def served(bank):
    return {api.name: api.version for api in bank.router.apis()}


def pending(bank):
    return {one.id for one in bank.router.review.list()}


def test_dev_publishes_at_once(bank, propose):
    assert propose(actor=None) is None
    assert served(bank) == {"quotes": 1}


def test_the_proposer_cannot_approve(prod, propose):
    proposal = propose("payments", PAY)

    for actor in ("ann", " ANN ", None):
        with refused("denied"):
            prod.router.review.approve(proposal, actor=actor)
    assert "payments" not in served(prod)

    prod.router.review.approve(proposal, actor="bob")

    assert served(prod)["payments"] == 1
    review = prod.records(kind="review")[-1]
    assert (review.actor, review.outcome, review.details["proposed_by"]) == ("bob", "approved", "ann")
    assert review.details["hash"].startswith(proposal)
    with refused("conflict", "approved already"):
        prod.router.review.approve(proposal, actor="bob")


def test_nor_when_someone_else_proposes_their_version_again(prod, propose):
    prod.source("a", QUOTE), prod.source("b", PAY)
    prod.router.onboard(prod.folder / "apis", actor="ann")
    again = prod.router.onboard(prod.folder / "apis/a/manifest.yaml", actor="nightly").proposal

    with refused("denied", "a version in it"):
        prod.router.review.approve(again, actor="ann")


def test_what_is_published_is_what_was_proposed(prod, propose):
    proposal = propose(owner="markets")
    prod.source("quotes", QUOTE | PAY, owner="edited later")

    prod.router.review.approve(proposal, actor="bob")

    assert [(api.owner, api.operations) for api in prod.router.apis()] == [("markets", 1)]


def test_a_later_draft_supersedes_an_earlier(prod, propose):
    first, second = propose(owner="one"), propose(owner="two")

    assert propose(owner="two") == second
    with refused("conflict", "superseded"):
        prod.router.review.approve(first, actor="bob")
    assert propose() is None
    assert pending(prod) == set()


def test_an_approval_goes_stale_with_its_starting_point(prod, propose):
    prod.source("payments", PAY), prod.source("quotes", QUOTE, owner="one")
    batch = prod.router.onboard(prod.folder / "apis", actor="ann").proposal
    prod.router.review.approve(propose(owner="two"), actor="bob")

    with refused("conflict", "quotes has changed"):
        prod.router.review.approve(batch, actor="bob")
    assert served(prod) == {"quotes": 3}


def test_a_folder_takes_one_approval(prod):
    prod.source("a", QUOTE), prod.source("b", PAY)
    proposal = prod.router.onboard(prod.folder / "apis", actor="ann").proposal

    assert prod.router.review.approve(proposal, actor="bob").revision == 3
    assert {"a", "b"} <= served(prod).keys()


def test_several_proposals_make_one_revision_or_none(prod, propose):
    ids = propose("a"), propose("b", actor="bob")

    with refused("denied"):
        prod.router.review.approve(*ids, actor="bob")
    assert served(prod) == {"quotes": 1}
    assert prod.router.review.approve(*ids, actor="cy").revision == 3
    assert served(prod).keys() == {"a", "b", "quotes"}


def test_rejecting_takes_a_reason(prod, propose):
    proposal, review = propose(owner="one"), prod.router.review

    with refused("invalid_arguments", "reason"):
        review.reject(proposal, reason=" ", actor="bob")
    review.reject(proposal, reason="Wrong owner", actor="bob")

    shown = review.show(proposal)
    assert (shown.state, shown.decided_by, shown.reason) == ("rejected", "bob", "Wrong owner")
    assert [one.state for one in review.versions("quotes")] == ["served", "declined"]
    with refused("conflict"):
        review.approve(proposal, actor="cy")


def test_a_pinned_id_reaches_no_unpublished_version(prod, propose):
    propose(document=QUOTE | PAY), propose("fresh")
    prod.prod(quotes=(QUOTE, {"owner": "third"}))

    for name in ("quotes@2/quote", "quotes@2/pay", "fresh@1/quote"):
        with refused("unknown_operation"):
            prod.tools.call_api(name, AAPL)
    assert prod.tools.call_api("quotes@1/quote", AAPL).status == 200


@pytest.mark.parametrize(
    "change",
    [
        {"server": "https://elsewhere.example"},
        {"credential": "env:OTHER", "document": secured(QUOTE, {"type": "http", "scheme": "bearer"})},
        {"document": secured(QUOTE, {"type": "apiKey", "in": "query", "name": "key"})},
    ],
    ids=["server", "credential", "security"],
)
def test_these_are_never_safe(prod, propose, change):
    assert prod.router.review.show(propose(**change)).level != "safe"


def test_policies_wait(prod):
    rules = prod.write("new.cedar", EVERYONE + '\n@id("none") forbid (principal, action == Action::"call", resource);')
    proposal = prod.router.policy.load(rules, actor="ann").proposal

    assert '+@id("none")' in prod.router.review.show(proposal).items[0].changes[0].message
    assert prod.tools.call_api("quotes/quote", AAPL).status == 200
    prod.router.review.approve(proposal, actor="bob")
    with refused("denied", "none"):
        prod.tools.call_api("quotes/quote", AAPL)


@pytest.mark.slow
def test_turtle_waits_and_outlasts_later_onboarding(prod):
    ask = 'ASK { api:quotes rdfs:comment "Tier 1" }'
    facts = prod.write("facts.ttl", PREFIXES + 'api:quotes <http://www.w3.org/2000/01/rdf-schema#comment> "Tier 1" .')
    report = prod.router.onboard(facts, actor="ann")

    assert not prod.router.sparql(ask).rows[0]["answer"]
    prod.approved(report)
    prod.prod(payments=PAY)
    assert prod.router.sparql(ask).rows[0]["answer"]

    prod.approved(prod.router.onboard(prod.write("facts.ttl", ""), actor="ann"))
    assert not prod.router.sparql(ask).rows[0]["answer"]


@pytest.mark.slow
def test_a_second_turtle_file_does_not_displace_the_first(prod):
    files = [prod.write(f"{name}.ttl", f"{PREFIXES}<urn:x:{name}> a r:Domain .") for name in ("Desks", "Chairs")]

    assert {prod.router.onboard(file, actor="ann").proposal for file in files} == pending(prod)


def test_bad_turtle_changes_nothing(bank):
    with refused("invalid_ontology", "facts.ttl"):
        bank.router.onboard(bank.write("facts.ttl", "this is no Turtle"))
    with refused("invalid_ontology", "cannot be read"):
        bank.router.onboard(bank.folder / "absent.ttl")
    assert bank.router.review.history() == []


def test_rolling_back_an_api_waits_too(prod):
    prod.prod(quotes=QUOTE | PAY)
    report = prod.router.review.rollback("quotes", actor="ann")

    assert served(prod) == {"quotes": 2}
    prod.router.review.approve(report.proposal, actor="admin")
    assert served(prod) == {"quotes": 1}
    assert [one.state for one in prod.router.review.versions("quotes")] == ["served", "declined"]


def test_a_rejected_rollback_declines_nothing(prod):
    prod.prod(quotes=QUOTE | PAY)
    review = prod.router.review

    review.reject(review.rollback("quotes", actor="ann").proposal, reason="It is fine", actor="bob")

    assert [one.state for one in review.versions("quotes")] == ["replaced", "served"]


def test_a_rollback_passes_over_what_was_rolled_back(bank):
    bank.add("quotes", QUOTE), bank.add("quotes", QUOTE, owner="bad")
    bank.router.review.rollback("quotes")
    bank.add("quotes", QUOTE, owner="bad too")

    bank.router.review.rollback("quotes")

    assert served(bank) == {"quotes": 1}
    with refused("not_found", "earlier version"):
        bank.router.review.rollback("quotes")
    with refused("not_found", "version 9"):
        bank.router.review.rollback("quotes", to=9)


def test_rolling_back_a_revision_restores_apis_and_rules(prod):
    prod.prod("forbid (principal, action, resource);", quotes=QUOTE | PAY, payments=PAY)

    prod.approved(prod.router.review.rollback(to=2, actor="ann"))

    assert served(prod) == {"quotes": 1}
    assert prod.tools.call_api("quotes/quote", AAPL).status == 200
    assert prod.router.review.history()[0].number == 6
    with refused("invalid_arguments"):
        prod.router.review.rollback(to=0, actor="ann")


def test_retiring_and_bringing_back(prod, propose):
    report = prod.router.review.retire("quotes", actor="ann")
    propose(owner="a new version meanwhile")

    prod.approved(report)

    assert not prod.tools.find("latest price").candidates
    for name in ("quotes/quote", "quotes@1/quote"):
        with refused("unknown_operation"):
            prod.tools.call_api(name, AAPL)
    prod.approved(prod.router.review.rollback("quotes", actor="ann"))
    assert served(prod) == {"quotes": 1}


def test_review_from_the_terminal(prod, cli):
    status, out, _ = cli("onboard", prod.source("payments", PAY), "--actor", "ann", "--json")
    proposal = json.loads(out)["proposal"]

    assert proposal in cli("review", "list")[1]
    assert prod.provider("payments").origin in cli("review", "show", proposal)[1]
    assert cli("review", "approve", proposal, "--actor", "ann")[0] == 1
    assert cli("review", "reject", proposal, "--actor", "bob")[0] == 2
    assert cli("review", "show", "nothing")[0] == 1
    assert cli("review", "approve", proposal, "--actor", "bob")[:2] == (status, "The catalog is at revision 3.\n")
    assert [one["actor"] for one in json.loads(cli("review", "history", "--json")[1])] == [
        "bob",
        "reviewer",
        "reviewer",
    ]
