"""Files both ways, and the notes that come with a reply."""

from router import File
from tests.support.bank import QUOTE, operation
from tests.support.models import ScriptedModel
from tests.support.provider import reply

SCHEMA = {"properties": {"c": {"type": "number"}}}
PRICE = {
    "/price": {"get": operation("price", responses={"200": {"content": {"application/json": {"schema": SCHEMA}}}})}
}


def test_a_file_goes_up_and_another_comes_down(bank):
    scan = operation("scan", requestBody={"content": {"image/*": {}}})
    provider = bank.add("papers", {"/scans": {"post": scan}})
    provider.answers(reply(b"%PDF\xff", headers={"Content-Type": "application/pdf"}))

    result = bank.tools.call_api("papers/scan", {"body": File(b"\x89PNG", "image/png")})

    [request] = provider.requests
    assert (request.headers["Content-Type"], request.body) == ("image/png", b"\x89PNG")
    assert (result.media_type, result.data) == ("application/pdf", b"%PDF\xff")


def test_a_drifting_reply_is_delivered_and_its_notes_are_recorded(bank):
    bank.add("prices", PRICE).answers(reply({"c": "high"}, headers={"Deprecation": "@1688169599"}))

    result = bank.tools.call_api("prices/price")

    notes = ["The provider deprecated this operation on 2023-06-30.", "drift: reply.c is not of type number."]
    assert (result.data, list(result.notes)) == ({"c": "high"}, notes)
    assert list(bank.records(kind="outcome")[0].details["notes"]) == notes


def test_the_agent_selects_a_part_and_gets_the_notes(bank):
    bank.add("prices", PRICE).answers(reply({"c": "high"}))
    model = ScriptedModel("final_answer(call_api('prices/price', select='c'))")

    answer = bank.tools.ask("What is the price?", model=model).answer

    assert (answer["data"], answer["complete"]) == ("high", True)
    assert answer["notes"] == ["drift: reply.c is not of type number."]


def test_the_agent_is_told_of_equivalent_providers(bank):
    bank.add_quotes("first", QUOTE)
    bank.add_quotes("second", QUOTE)
    model = ScriptedModel("final_answer(find_tools('latest price')['candidates'])")

    [found] = bank.tools.ask("What is the price?", model=model).answer

    assert {found["name"], *found["alternatives"]} == {"first/quote", "second/quote"}
    assert "prerequisite_of" not in found
