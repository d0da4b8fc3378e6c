"""Linking by meaning: example phrases, situations and their answers. The model is an endpoint on loopback."""

import shutil

import pytest

from tests.support.bank import operation, refused
from tests.support.embeddings import knowing, texts
from tests.support.provider import reply

CARDS = {
    "/cards/{id}": {"get": operation("details", summary="Get card details")},
    "/cards/{id}/hold": {"post": operation("hold", summary="Suspend a card")},
    "/parties/{id}": {"put": operation("edit", summary="Update contact details")},
    "/whitelist": {"put": operation("allow", summary="Change a whitelisted address")},
}
DESKS = {
    "/desks": {"get": operation("list", summary="List desks"), "post": operation("add", summary="Add a desk")},
}
OURS = """@prefix r: <urn:kg-api-router:core#> . @prefix ours: <https://bank.example/ontology#> .
    @prefix fin: <urn:kg-api-router:finance#> . @prefix skos: <http://www.w3.org/2004/02/skos/core#> .
    ours:Desk a r:DataType ; skos:prefLabel "desk" .
"""
NEW_STARTER = """ours:NewStarter a r:Situation ; r:phrase "a colleague joins on Monday" ;
    r:answeredBy [ r:action r:Create ; r:on ours:Desk ] ."""


def first(bank, intent):
    return bank.tools.find(intent).candidates[0]


@pytest.fixture
def endpoint(bank, monkeypatch):
    monkeypatch.delenv("ROUTER_SEARCH_MODEL")
    provider = bank.provider("embeddings")
    bank.configure(f'environment = "dev"\n[search]\nmodel = "small"\nbase_url = "{provider.origin}/v1"')
    return provider.answers(knowing(["colleague joins", "newcomer"], ["mugged", "pickpocket"], ["desk"]))


def test_a_problem_finds_the_action_that_answers_it_with_no_model(bank):
    bank.add("bank", CARDS)

    lost = first(bank, "I lost my card")

    assert lost.operation.id == "bank/hold"
    assert 'like "I lost my card" → LostCard → answered by Suspend Card' in lost.why
    assert first(bank, "my home address has changed").operation.id == "bank/edit"
    assert first(bank, "show the details of my card").operation.id == "bank/details"


def test_a_deployment_adds_phrases_to_a_shipped_situation_and_to_its_own_type(bank):
    ours = 'fin:LostCard r:phrase "Karte verloren" . ours:Desk r:phrase "somewhere quiet to sit" .'
    bank.write("home/ontology/ours.ttl", OURS + ours)
    bank.add("bank", CARDS | DESKS)

    assert first(bank, "Karte verloren").operation.id == "bank/hold"
    assert first(bank, "sit somewhere quiet").why == 'like "somewhere quiet to sit" → Desk'


@pytest.mark.slow
def test_phrases_link_by_their_vectors_which_are_made_once_and_never_by_a_find(bank, endpoint):
    bank.add("bank", CARDS | DESKS)
    endpoint.requests.clear()
    bank.router.onboard(bank.write("ours.ttl", OURS + NEW_STARTER))

    assert {"a colleague joins on Monday"} == {text for text in texts(endpoint.requests) if "desk" not in text.lower()}

    bank.restart()
    shutil.rmtree(bank.home / "cache")
    endpoint.requests.clear()

    assert first(bank, "a newcomer").operation.id == "bank/add"
    assert "LostCard" in first(bank, "a pickpocket").why
    assert texts(endpoint.requests) == ["a newcomer", "a pickpocket"]
    assert bank.router.embed().embedded == 0


@pytest.mark.slow
def test_phrases_link_by_words_until_their_vectors_are_made(bank, endpoint):
    bank.add("bank", CARDS)
    endpoint.answers(reply(status=503))
    bank.router.onboard(bank.write("ours.ttl", OURS + 'fin:LostCard r:phrase "Karte verloren" .'))
    endpoint.answers(knowing(["verloren", "verschwunden"], ["mugged"], ["desk"]))

    assert "LostCard" in first(bank, "Karte verloren").why
    assert bank.router.embed().embedded == 1
    assert "LostCard" in first(bank, "verschwunden").why


@pytest.mark.parametrize(
    ("turtle", "mentions"),
    [
        ('ours:Dsek r:phrase "a seat" .', "Dsek"),
        ('ours:Full a r:Situation ; r:phrase "no room" .', "r:answeredBy"),
        (NEW_STARTER.replace("a colleague joins on Monday", " "), "r:phrase"),
        (NEW_STARTER.replace("r:Create", "ours:Desk"), "one r:action"),
        (NEW_STARTER.replace("[ r:action r:Create ; r:on ours:Desk ]", "r:Create"), "one r:action"),
        (NEW_STARTER.replace("ours:Desk", "ours:Chair"), "Chair"),
    ],
)
def test_a_faulty_situation_is_named(bank, turtle, mentions):
    with refused("invalid_ontology", mentions):
        bank.router.onboard(bank.write("ours.ttl", OURS + turtle))
