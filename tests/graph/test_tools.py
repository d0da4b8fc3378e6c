"""The tools for questions about the catalog."""

import gc
import io
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from pyoxigraph import QueryResultsFormat, RdfFormat, parse, parse_query_results

from router import Caller
from router.agent.graph_definitions import define_graph_tools
from router.model.graph import GRAPH_FORMATS, RESULT_FORMATS
from tests.support.bank import EVERYONE, PAY, PRICE_TICK, QUOTE, Bank, operation, parameter, refused
from tests.support.models import ScriptedModel

HIDE = """@id("hide") forbid (principal in Role::"guest", action, resource)
when { resource has classification && resource.classification == "secret" };"""
FACTS = """<urn:kg-api-router:api:vault> <urn:x:note> [ <urn:x:text> "combination" ] .
<urn:x:team> <urn:x:runs> <urn:kg-api-router:operation:acme/pay>, <urn:kg-api-router:api:acme> ."""


@pytest.fixture
def graph(shipped_catalog):
    return shipped_catalog.toolbox(Caller(agent="reader")).graph


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    bank = Bank(tmp_path_factory.mktemp("guarded"))
    needs = {"code": [{"source": "pay", "value": "id"}, {"source": "PriceTick", "value": "price"}]}
    config = {"pay": {"data_classification": "secret", "delivers": "Payment"}, "zork": {"needs": needs}}
    paths = PAY | {"/zork": {"get": operation("zork", parameter("code", required=True))}}
    bank.write("home/ontology/facts.ttl", FACTS)
    bank.add("vault", QUOTE, data_classification="secret", operations={"quote": {"provides": PRICE_TICK}})
    bank.add("acme", paths, supersedes="vault", operations=config)
    bank.router.policy.load(bank.write("rules.cedar", EVERYONE + HIDE))
    yield bank
    bank.close()


def test_card_and_schema_count_what_is_there(graph, shipped_catalog):
    operations = len(shipped_catalog.operations())
    schema = graph.dataset_schema("Operation")

    assert graph.dataset_card().operations == operations
    assert schema.classes == {"r:Operation": operations}
    assert {("r:api", "r:Api", operations), ("r:id", "xsd:string", operations)} <= {
        (one.predicate, one.object, one.count) for one in schema.relations
    }
    assert graph.dataset_schema(limit=3).truncated


def test_each_example_has_answers(graph):
    answers = {one.name: graph.sparql_query(one.query).row_count for one in graph.example_queries()}

    assert answers
    assert all(answers.values()), answers


def test_what_is_found_can_be_described(graph):
    found = graph.find_entities("payment initiation", of="r:Process")[0]

    steps = graph.describe_entity(found.iri).properties["r:steps"]
    assert steps == [["fin:PaymentConsent", "fin:FundsConfirmation", "fin:Payment"]]
    assert graph.describe_entity("finnhub", limit=1).truncated


def test_reasoning_is_optional(graph):
    query = "ASK { fin:PriceTick a skos:Concept }"

    assert [graph.sparql_query(query, reasoning=on).rows[0]["answer"] for on in (False, True)] == [False, True]


def test_a_model_gets_plain_data_with_errors_in_it(graph):
    tools = {one.name: one for one in define_graph_tools(graph)}

    answer = tools["sparql_query"]("SELECT * { ?s ?p ?o }", reasoning=False, limit=2)

    assert (len(tools), len(answer["rows"]), answer["row_count"], answer["truncated"]) == (7, 2, 2, True)
    assert tools["sparql_query"]("SELECT {")["error"]["code"] == "invalid_query"
    assert tools["sparql_query"]("ASK {}", limit=0)["error"]["code"] == "invalid_arguments"


@pytest.mark.parametrize("name", [*RESULT_FORMATS, *GRAPH_FORMATS])
def test_standard_formats(graph, name):
    form = "SELECT ?n" if name in RESULT_FORMATS else "CONSTRUCT { api:finnhub r:name ?n }"

    answer = graph.sparql_serialized(f"{form} {{ api:finnhub r:name ?n }}", ["text/html", name])

    assert answer.media_type == (RESULT_FORMATS | GRAPH_FORMATS)[name]
    if name == "csv":
        assert answer.content == b"n\r\nfinnhub\r\n"
    elif name in RESULT_FORMATS:
        rows = parse_query_results(answer.content, QueryResultsFormat.from_media_type(answer.media_type))
        assert [row["n"].value for row in rows] == ["finnhub"]
    else:
        triples = parse(answer.content, RdfFormat.from_media_type(answer.media_type))
        assert [one.object.value for one in triples] == ["finnhub"]


def test_format_must_suit_the_query(shipped_catalog):
    with refused("invalid_arguments", "csv"):
        shipped_catalog.sparql_serialized("ASK {}", "turtle")


@pytest.mark.slow
def test_hidden_things_leave_no_trace(guarded):
    def everything(**caller):
        graph = guarded.toolbox(**caller).graph
        return graph.sparql_serialized("CONSTRUCT WHERE { ?s ?p ?o }", "ntriples").content.decode()

    whole, part = everything(), everything(roles={"guest"})

    summed = "api:acme> <urn:kg-api-router:core#delivers>"
    guessed = "zork> <urn:kg-api-router:core#inferredDomain> <urn:kg-api-router:finance#Payments>"
    for trace in ("api:vault", "vault/quote", "acme/pay", '"combination"', '"declared"', summed, guessed):
        assert trace in whole
        assert trace not in part
    assert "<urn:x:runs> <urn:kg-api-router:api:acme>" in part
    with refused("not_found"):
        guarded.toolbox(roles={"guest"}).graph.describe_entity("acme/pay")


def test_callers_who_see_the_same_share_a_snapshot(guarded):
    guarded.toolbox(roles={"guest"}).graph.dataset_card()
    before = set(guarded.home.glob("cache/*/graph-views/*"))

    answer = guarded.toolbox("other", roles={"guest", "tester"}).graph.sparql_query("SELECT ?id { ?op r:id ?id }")

    assert answer.rows == ({"id": "acme/zork"},)
    assert set(guarded.home.glob("cache/*/graph-views/*")) == before != set()


@pytest.mark.slow
def test_shapes_warn_of_what_a_manifest_lacks(guarded):
    report = guarded.toolbox(roles={"guest"}).graph.validate_shacl("acme")

    assert report.conforms, report
    assert ("warning", "api:acme", "r:owner") in {(one.severity, one.focus, one.path) for one in report.findings}


def test_declared_dependencies_are_in_the_graph(guarded):
    rows = guarded.router.sparql('SELECT ?id { [] r:evidence "declared" ; r:producer/r:id ?id } ORDER BY ?id').rows

    assert [row["id"] for row in rows] == ["acme/pay", "vault/quote"]


@pytest.mark.slow
def test_rete_file_carries_its_card_and_examples(guarded):
    rete = pytest.importorskip("rete_graph")
    output = io.BytesIO()

    guarded.router.export(output, format=".rete")

    opened = rete.open(output.getvalue())
    assert (opened.card()["title"], opened.card()["extra"]["operations"]) == ("API catalog", 3)
    example = next(one for one in opened.examples() if one["id"] == "dependencies")
    assert len(opened.query(example["sparql"])) == 2


def test_rete_without_its_package_says_what_to_install(guarded, monkeypatch):
    monkeypatch.setitem(sys.modules, "rete_graph", None)

    with refused("invalid_settings", "[rete]"):
        guarded.router.export(io.BytesIO(), format="rete")


def test_queries_are_recorded_and_their_text_is_personal(shipped_catalog):
    graph = shipped_catalog.toolbox(Caller(agent="reader", user="u1"), run_id="graph-audit").graph

    graph.sparql_query('ASK { ?s ?p "Okafor" }')
    failed = graph.sparql_query("Okafor")
    graph.find_entities("Okafor")

    records = list(shipped_catalog.audit.records(run_id="graph-audit"))
    assert [(one.kind, one.user, one.details["tool"], one.outcome) for one in records] == [
        ("graph", "u1", "sparql_query", "ok"),
        ("graph", "u1", "sparql_query", failed.error["code"]),
        ("graph", "u1", "find_entities", "ok"),
    ]
    assert "Okafor" not in repr(records)
    revealed = shipped_catalog.audit.reveal(records[0].id, reason="check", actor="auditor")
    assert revealed[records[0].id]["query"] == 'ASK { ?s ?p "Okafor" }'


@pytest.mark.slow
def test_a_model_answers_about_the_catalog_from_what_its_caller_sees(guarded):
    model = ScriptedModel(
        "print(dataset_card(), dataset_schema(), example_queries(), find_entities('acme'), describe_entity('acme'))",
        "print(validate_shacl()['conforms'], sparql_query('SELEKT')['error']['hint'])",
        "call_api('acme/zork', {'code': 'x'})",
        "final_answer(sparql_query('SELECT ?name { ?api a r:Api ; r:name ?name }')['rows'])",
    )

    answer = guarded.router.toolbox(Caller(agent="a", roles=["guest"])).ask("Which APIs?", model=model, catalog=True)

    assert answer.answer == [{"name": "acme"}]
    assert [bool(step.error) for step in answer.steps] == [False, False, True, False]
    assert "vault" not in "".join(model.prompts)
    assert [one.kind for one in guarded.router.audit.records(run_id=answer.run_id)] == ["ask", *["graph"] * 7, "answer"]


@pytest.mark.slow
def test_a_refused_validation_can_be_handled_on_another_thread(bank):
    """Pytest fails the test if dropping the error drops an iterator of the store here."""
    bank.add("quotes", QUOTE)

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(bank.tools.graph.validate_shacl, "absent").exception().code == "not_found"
    gc.collect()
