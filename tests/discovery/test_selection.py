"""What goes into a selection beside the best match: other needs, prerequisites, alternatives and the filter."""

import json

import pytest

from tests.support.bank import PAY, QUOTE, operation, parameter, refused

PRICES = {f"/p{n}": {"get": operation(f"p{n}", summary=f"Latest stock price on venue{n}")} for n in range(8)}
NEWS = {"/news": {"get": operation("news", summary="Headlines")}}


def by_id(selection):
    return {candidate.operation.id: candidate for candidate in selection.candidates}


def giving(*fields, **more):
    schema = {"type": "object", "properties": {name: {"type": "string"} for name in fields}}
    return {"200": {"description": "OK", "content": {"application/json": {"schema": schema}}, **more}}


def zoo(**producer):
    """Feeding times require an identifier, which only an operation with unrelated words gives."""
    feeding = operation("feeding", parameter("penguinId", required=True), summary="Feeding times")
    roster = operation("roster", summary="Roster", **{"responses": giving("penguinId", "nickname")} | producer)
    return {"/feeding": {"get": feeding}, "/roster": {"get": roster}}


LINKED = giving("tag", links={"next": {"operationId": "feeding", "parameters": {"penguinId": "$response.body#/tag"}}})


class TestSeveralNeeds:
    def test_each_listed_need_gets_its_best_before_any_gets_a_second(self, bank):
        bank.add("a", PRICES | NEWS | PAY)

        found = bank.tools.find(["latest stock price", "news", "make a payment"], limit=3).candidates

        assert {one.need: one.operation.summary[:18] for one in found} == {
            "latest stock price": "Latest stock price",
            "news": "Headlines",
            "make a payment": "Make a payment",
        }

    def test_a_list_of_one_is_a_sentence(self, tools):
        found = tools.find(["company news"]).candidates

        assert found == tools.find("company news").candidates
        assert {one.need for one in found} == {None}

    def test_each_part_of_a_sentence_is_served(self, bank):
        bank.add("a", PRICES | NEWS | PAY)

        found = by_id(bank.tools.find("Get the latest stock price, read the headlines, then make a payment", limit=5))

        assert {"a/news", "a/pay"} < found.keys()
        assert any(one.operation.summary.startswith("Latest stock price") for one in found.values())

    @pytest.mark.parametrize("needs", [[], ["price", " "], ["price", 7], ["price"] * 21, "price " * 20_000, None])
    def test_bad_needs_are_refused(self, tools, needs):
        with refused("invalid_arguments", "intent"):
            tools.find(needs)


class TestPrerequisites:
    @pytest.mark.parametrize(("producer", "evidence"), [({}, "inferred"), ({"responses": LINKED}, "link")])
    def test_the_producer_of_a_required_identifier_is_added_and_is_in_the_graph(self, bank, producer, evidence):
        bank.add("zoo", zoo(**producer))

        wanted, added = bank.tools.find("feeding times").candidates
        rows = bank.router.sparql("""SELECT ?producer ?consumer ?argument ?evidence {
            [] a r:Dependency ; r:producer/r:id ?producer ; r:consumer/r:id ?consumer ;
               r:argument ?argument ; r:evidence ?evidence }""").rows

        assert (wanted.operation.id, wanted.prerequisite_of) == ("zoo/feeding", None)
        assert (added.operation.id, added.prerequisite_of) == ("zoo/roster", "zoo/feeding")
        assert f"gives the penguinId that zoo/feeding requires ({evidence})" in added.why
        assert [tuple(row.values()) for row in rows] == [("zoo/roster", "zoo/feeding", "penguinId", evidence)]

    def test_a_declared_need_wins_over_a_match_of_names(self, bank):
        tags = {"/tags": {"get": operation("tags", summary="Tags", responses=giving("tag"))}}
        needs = {"penguinId": {"source": "tags", "value": "tag"}}
        bank.add("zoo", zoo() | tags, operations={"feeding": {"needs": needs}})

        _, added = bank.tools.find("feeding times").candidates

        assert (added.operation.id, added.prerequisite_of) == ("zoo/tags", "zoo/feeding")

    def test_none_is_added_if_the_intent_holds_the_identifier(self, bank):
        bank.add("zoo", zoo())

        assert list(by_id(bank.tools.find("feeding times for PG-20417"))) == ["zoo/feeding"]

    def test_they_count_towards_the_limit(self, bank):
        bank.add("zoo", zoo())

        assert list(by_id(bank.tools.find("feeding times", limit=1))) == ["zoo/feeding"]

    def test_they_pass_the_filter_too(self, bank):
        bank.add("zoo", zoo(), operations={"roster": {"allowed_environments": ["prod"]}})

        assert list(by_id(bank.tools.find("feeding times"))) == ["zoo/feeding"]


class TestFolding:
    @pytest.fixture
    def providers(self, bank):
        for name, cost in [("acme", "0.03 USD"), ("borealis", "0.01 USD"), ("cygnus", "0.02 USD")]:
            bank.add_quotes(name, cost_per_request=cost)
        bank.add_quotes("elsewhere", cost_per_request="0 USD", allowed_environments=["prod"])

    def test_eligible_providers_of_a_capability_take_one_place_cheapest_first(self, bank, providers):
        (only,) = bank.tools.find("latest price").candidates

        assert (only.operation.id, only.alternatives) == ("borealis/quote", ("cygnus/quote", "acme/quote"))

    def test_a_named_provider_leads_its_equivalents(self, bank, providers):
        (only,) = bank.tools.find("latest price from Acme").candidates

        assert (only.operation.id, only.alternatives) == ("acme/quote", ("borealis/quote", "cygnus/quote"))
        assert '"Acme" names its API' in only.why

    def test_a_listing_by_constraint_is_not_folded(self, bank, providers):
        assert by_id(bank.tools.find("", delivers="PriceTick")).keys() == {
            "acme/quote",
            "borealis/quote",
            "cygnus/quote",
        }

    def test_one_operation_under_two_version_numbers_takes_one_place(self, bank):
        paths = {"v1": "/v1/penguins", "v2": "/v2/penguins", "other": "/v2/pools"}
        bank.add("zoo", {path: {"get": operation(name, summary="Sightings")} for name, path in paths.items()})

        families = [sorted([one.operation.id, *one.alternatives]) for one in bank.tools.find("sightings").candidates]

        assert sorted(families) == [["zoo/other"], ["zoo/v1", "zoo/v2"]]

    def test_a_number_that_is_no_version_keeps_operations_apart(self, bank):
        sends = {f"/mt{n}": {"post": operation(f"mt{n}", summary=f"Send an MT{n} message")} for n in (103, 202)}
        bank.add("swift", sends)

        assert by_id(bank.tools.find("send an MT202")).keys() == {"swift/mt202", "swift/mt103"}

    @pytest.mark.parametrize("name", ["acme", "borealis"])
    def test_a_named_provider_ranks_first_where_nothing_is_declared(self, bank, name):
        bank.add("acme", NEWS)
        bank.add("borealis", NEWS)

        assert next(iter(by_id(bank.tools.find(f"headlines from {name}")))) == f"{name}/news"

    def test_the_command_shows_needs_and_alternatives(self, bank, providers, cli):
        bank.add("wire", NEWS)

        output = cli("find", "latest price", "headlines")[1]

        assert all(line in output for line in ("for: latest price", "for: headlines", "or: cygnus/quote, acme/quote"))


class TestExplain:
    @pytest.fixture(autouse=True)
    def catalog(self, bank):
        bank.add("a", QUOTE | {"/old": {"get": operation("old", summary="Latest price", deprecated=True)}})
        bank.add("elsewhere", QUOTE, allowed_environments=["prod"])

    def test_it_shows_the_sparql_its_values_and_what_it_left_out(self, cli):
        status, output, _ = cli("find", "latest price", "--explain")

        assert status == 0
        for part in (
            "1. a/quote",
            "PriceTick",
            "SELECT",
            '"dev"',
            "a/old: deprecation",
            "elsewhere/quote: environment",
        ):
            assert part in output
        assert "SELECT" not in cli("find", "latest price")[1]

    def test_json_has_the_same(self, cli):
        explanation = json.loads(cli("find", "latest price", "--explain", "--json")[1])["explanation"]

        assert explanation["left_out"] == {"a/old": "deprecation", "elsewhere/quote": "environment"}
        assert explanation["sparql"].startswith("SELECT")
