"""Ranking with vectors, and what it costs: the model is an endpoint on loopback."""

import json
import shutil

import pytest

from tests.support.bank import QUOTE, operation, refused
from tests.support.embeddings import knowing, texts
from tests.support.provider import hang_up, reply

ZOO = {
    "/a": {"get": operation("a", summary="Giraffe sightings")},
    "/b": {"get": operation("b", summary="Penguin sightings")},
}
MODEL = knowing(["giraffe", "camelopard"], ["penguin", "spheniscid"])
HYBRID = "hybrid (small)"
DOWN = reply(status=503)


@pytest.fixture
def endpoint(bank, monkeypatch):
    monkeypatch.delenv("ROUTER_SEARCH_MODEL")
    configure(bank)
    return bank.provider("embeddings").answers(MODEL)


def configure(bank, more=""):
    origin = bank.provider("embeddings").origin
    bank.configure(f'environment = "dev"\n[search]\nmodel = "small"\nbase_url = "{origin}/v1"\n{more}')


def best(bank, intent):
    selection = bank.tools.find(intent)
    return selection.candidates[0].operation.id if selection.candidates else None, selection.ranker


def test_without_a_model_only_words_and_concepts_rank(bank):
    bank.add("zoo", ZOO)

    assert best(bank, "penguin") == ("zoo/b", "lexical")
    assert best(bank, "spheniscid") == (None, "lexical")


def test_vectors_find_what_shares_no_word_or_concept(bank, endpoint):
    bank.add("zoo", ZOO)

    assert best(bank, "camelopard") == ("zoo/a", HYBRID)
    assert best(bank, "spheniscid") == ("zoo/b", HYBRID)
    assert "no word or concept in common" in bank.tools.find("spheniscid").candidates[0].why
    assert {record.details["ranker"] for record in bank.records(kind="find")} == {HYBRID}


def test_confidence_can_rest_on_vectors_alone(bank, endpoint):
    bank.add("zoo", ZOO)

    assert bank.tools.find("spheniscid").confident
    assert not bank.tools.find("platypus").confident


def test_words_decide_where_vectors_cannot(bank, endpoint):
    bank.add("zoo", ZOO | {"/c": {"get": operation("c", summary="Penguin feeding")}})

    assert best(bank, "spheniscid feeding") == ("zoo/c", HYBRID)
    assert best(bank, "spheniscid sightings") == ("zoo/b", HYBRID)


def test_what_vectors_bring_passes_the_filter_too(bank, endpoint):
    bank.add("zoo", ZOO, allowed_environments=["prod"])
    bank.add("quotes", QUOTE)

    selection = bank.tools.find("spheniscid", explain=True)

    assert selection.explanation.left_out["zoo/b"] == "environment"
    assert {one.operation.api for one in selection.candidates} <= {"quotes"}


def test_a_find_embeds_only_its_needs_and_in_one_request(bank, endpoint):
    bank.add("zoo", ZOO)
    endpoint.requests.clear()

    selection = bank.tools.find(["camelopard", "spheniscid"], limit=2)

    assert {one.need: one.operation.id for one in selection.candidates} == {
        "camelopard": "zoo/a",
        "spheniscid": "zoo/b",
    }
    assert [request.json["input"] for request in endpoint.requests] == [["camelopard", "spheniscid"]]


def test_a_sentence_of_many_clauses_is_embedded_only_in_its_parts(bank, endpoint):
    bank.add("zoo", ZOO)
    endpoint.requests.clear()

    selection = bank.tools.find("see a camelopard, see a spheniscid, then go home", limit=2)

    assert {one.operation.id for one in selection.candidates} == {"zoo/a", "zoo/b"}
    assert [request.json["input"] for request in endpoint.requests] == [
        ["see a camelopard", "see a spheniscid", "go home"]
    ]


def test_no_text_is_embedded_twice(bank, endpoint):
    bank.add("zoo", ZOO)
    first = len(endpoint.requests)
    bank.add("zoo", ZOO, owner="keepers")
    bank.add("twin", ZOO)
    bank.restart()
    shutil.rmtree(bank.home / "cache")

    assert bank.router.embed().embedded == 0
    assert len(endpoint.requests) == first

    bank.add("zoo", ZOO | {"/d": {"get": operation("d", summary="Otter sightings")}})

    assert texts(endpoint.requests[first:]) == ["d. Otter sightings"]
    assert len(texts(endpoint.requests)) == len(set(texts(endpoint.requests)))


def test_embedding_resumes_where_it_was_interrupted(bank, endpoint):
    pens = {f"/pen{n}": {"get": operation(f"pen{n}", summary=f"Enclosure {n}")} for n in range(100)}
    endpoint.answers(MODEL, MODEL, hang_up)
    bank.add("zoo", pens | ZOO)
    done = texts(endpoint.requests[:2])
    bank.restart()
    endpoint.answers(MODEL).requests.clear()

    report = bank.router.embed()

    rest = texts(endpoint.requests)
    assert (report.embedded, report.missing) == (len(rest), 0)
    assert done and rest and set(done).isdisjoint(rest)
    assert best(bank, "spheniscid") == ("zoo/b", HYBRID)


def test_a_failing_endpoint_does_not_stop_publishing(bank, endpoint, caplog):
    endpoint.answers(DOWN)

    bank.add("zoo", ZOO)

    assert "status 503" in caplog.text
    assert len(endpoint.requests) == 1
    assert best(bank, "penguin") == ("zoo/b", "lexical")
    with refused("model_unavailable", "503"):
        bank.router.embed()

    endpoint.answers(MODEL)
    bank.router.embed()
    assert best(bank, "spheniscid") == ("zoo/b", HYBRID)


def test_an_api_can_be_found_while_its_vectors_are_being_made(bank, endpoint):
    seen = []

    def search_meanwhile(handler):
        seen.append(best(bank, "penguin"))
        MODEL(handler)

    endpoint.answers(search_meanwhile, MODEL)

    bank.add("zoo", ZOO)

    assert seen == [("zoo/b", "lexical")]


def test_an_api_without_vectors_is_ranked_by_its_words_beside_the_rest(bank, endpoint):
    bank.add("zoo", ZOO)
    endpoint.answers(DOWN, MODEL)
    bank.add("quotes", QUOTE)

    assert best(bank, "latest price") == ("quotes/quote", HYBRID)
    assert best(bank, "spheniscid") == ("zoo/b", HYBRID)


def test_search_falls_back_to_words_and_leaves_a_failing_endpoint_alone(bank, endpoint):
    bank.add("zoo", ZOO)
    endpoint.answers(DOWN).requests.clear()

    assert best(bank, "penguin") == ("zoo/b", "lexical")
    assert best(bank, "giraffe") == ("zoo/a", "lexical")
    assert len(endpoint.requests) == 1


def test_search_falls_back_to_words_if_the_endpoint_has_swapped_its_model(bank, endpoint):
    bank.add("zoo", ZOO)
    bank.restart()
    endpoint.answers(knowing(["penguin"]))

    assert best(bank, "penguin") == ("zoo/b", "lexical")
    bank.add("quotes", QUOTE)
    assert best(bank, "latest price") == ("quotes/quote", "lexical")
    with refused("model_unavailable", "length 2", "search.model"):
        bank.router.embed()


def test_vectors_follow_updates_of_one_api(bank, endpoint):
    bank.add("zoo", ZOO)
    for version in range(4):
        bank.add("aviary", {f"/v{n}": {"get": operation(f"v{n}", summary=f"Owl {version}")} for n in range(5)})
    assert best(bank, "spheniscid") == ("zoo/b", HYBRID)

    bank.add("zoo", ZOO | {"/a": {"get": operation("a", summary="Penguins")}, "/b": {"get": operation("b")}})

    assert best(bank, "spheniscid") == ("zoo/a", HYBRID)


@pytest.mark.parametrize("lost", [None, "*.bin", "layout.json", "*"])
def test_vectors_survive_a_restart_and_the_loss_of_cached_files(bank, endpoint, lost):
    bank.add("zoo", ZOO)
    bank.restart()
    if lost:
        files = [file for file in (bank.home / "cache").rglob(lost) if file.is_file()]
        assert files
        for file in files:
            file.unlink()
    endpoint.requests.clear()

    assert best(bank, "spheniscid") == ("zoo/b", HYBRID)
    assert texts(endpoint.requests) == ["spheniscid"]


def test_the_command_makes_the_vectors_that_onboarding_left(bank, endpoint, cli):
    configure(bank, "embed_for_s = 0")
    bank.add("zoo", ZOO)
    assert endpoint.requests == []

    status, output, _ = cli("embed")

    assert (status, output) == (0, f"Embedded {len(texts(endpoint.requests))} texts. Ranker: {HYBRID}.\n")
    assert json.loads(cli("embed", "--json")[1]) == {"ranker": HYBRID, "embedded": 0, "missing": 0}
    assert f"ranker: {HYBRID}" in cli("find", "spheniscid")[2]


def test_the_command_counts_in_apis_what_was_published_meanwhile(bank, endpoint, cli):
    def publish_meanwhile(handler):
        bank.add("quotes", QUOTE)
        MODEL(handler)

    configure(bank, "embed_for_s = 0")
    bank.add("zoo", ZOO)
    endpoint.answers(publish_meanwhile, MODEL)

    assert "Vectors are still missing for 1 API;" in cli("embed")[1]
