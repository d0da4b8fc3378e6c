"""Notes written by a person, and what any note in force does."""

import json

import pytest

from tests.enrichment.writer import Writer
from tests.support.bank import PAY, QUOTE, operation, refused


def test_each_change_is_a_revision_with_an_audit_record(bank):
    bank.add("quotes", QUOTE)
    [note] = bank.router.notes.add("quotes/quote", gloss="What it trades at", actor="ann").notes
    assert bank.router.notes.add("quotes/quote", gloss="What it  trades at").notes == ()

    [note] = bank.router.notes.reject(note.id, actor="bob").notes

    assert (note.text, note.state, note.from_revision, note.to_revision) == ("What it trades at", "rejected", 2, 3)
    assert (note.origin, note.author, note.closed_by, note.created_at) == ("person", "ann", "bob", bank.clock.now())
    assert [(one.actor, one.revision) for one in bank.records(kind="annotate")] == [("ann", 2), ("bob", 3)]
    assert bank.router.notes.reject(note.id).revision == 3
    with refused("invalid_arguments", "router notes add"):
        bank.router.notes.accept(note.id)


def test_a_held_revision_keeps_its_notes_and_only_the_touched_api_is_marked(bank):
    bank.add("quotes", QUOTE)
    bank.add("payments", PAY)
    catalog = bank.router._services.catalog
    before = catalog.current()
    bank.router.notes.add("quotes/quote", gloss="Now")
    during = catalog.current()
    bank.router.notes.reject(api="quotes")

    revisions = [before, during, catalog.current()]

    assert [one.listings(one.require("quotes"))[0].notes.glosses for one in revisions] == [(), ("Now",), ()]
    assert [len({one.api_fingerprints()[api] for one in revisions}) for api in ("quotes", "payments")] == [3, 1]


def test_notes_follow_an_operation_through_a_new_version_and_a_new_name(bank):
    bank.add("quotes", QUOTE)
    bank.router.notes.add("quotes/quote", gloss="Zorbles")
    bank.add("quotes", {"/quote": {"get": operation("getQuote")}})

    assert [note.text for note in bank.router.notes.list("quotes/getQuote")] == ["Zorbles"]
    assert bank.router.sparql("SELECT ?g { ?n r:gloss ?g ; r:annotates/r:id 'quotes/quote' }").rows == (
        {"g": "Zorbles"},
    )


def test_a_noted_concept_is_in_the_graph_by_origin_and_drives_no_fallback(bank):
    provider = bank.add("quotes", QUOTE)
    bank.router.enrich(model=Writer(concepts=["PriceTick"]))

    query = "SELECT ?origin ?model { ?n r:notedConcept fin:PriceTick ; r:origin ?origin ; r:modelName ?model }"
    assert bank.router.sparql(query).rows == ({"origin": "model", "model": "writer-1"},)
    assert not bank.router.sparql("SELECT ?o { ?o r:provides|r:delivers fin:PriceTick }").rows
    with refused("unknown_operation"):
        bank.tools.call_api("PriceTick", {"ticker": "AAPL"})
    assert provider.requests == []


@pytest.mark.parametrize(
    ("arguments", "status", "mention"),
    [
        (["add", "quotes/quote"], 2, "gloss"),
        (["add", "quotes/quot", "--gloss", "x"], 1, "'quotes/quote'"),
        (["add", "PriceTick", "--gloss", "x"], 1, "capability"),
        (["add", "quotes/quote", "--gloss", " "], 1, "1 to 500"),
        (["add", "quotes/quote", "--gloss", "x", "--concept", "PriceTik"], 1, "'PriceTick'"),
        (["accept"], 2, "either"),
        (["accept", "9" * 18], 1, "router notes list"),
        (["accept", "s0123456789"], 1, "router notes suggest"),
        (["accept", "1", "--text", "x"], 1, "one suggestion"),
        (["reject", "quotes"], 1, "--api"),
        (["reject", "--api", ""], 1, "router apis"),
        (["list", "--state", "new"], 1, "pending"),
    ],
)
def test_bad_input_is_explained_and_stores_nothing(bank, cli, arguments, status, mention):
    bank.add("quotes", QUOTE)

    ended, _, err = cli("notes", *arguments)

    assert (ended, mention in err, bank.router.notes.list()) == (status, True, [])


def test_the_commands_add_list_and_reject_and_need_an_actor_outside_dev(bank, cli):
    bank.prod(quotes=QUOTE)
    add = ["notes", "add", "quotes/quote", "--example", "where is it trading", "--concept", "PriceTick"]
    assert "--actor" in cli(*add)[2]

    assert "2 notes added" in cli(*add, "--actor", "ann")[1]
    assert "--actor" in cli("notes", "reject", 1)[2]
    assert "1 note rejected" in cli("notes", "reject", 1, "--actor", "bob")[1]
    assert [one["state"] for one in json.loads(cli("notes", "list", "quotes", "--json")[1])] == ["rejected", "accepted"]
    assert "No note matches" in cli("notes", "list", "quotes", "--state", "pending")[2]
