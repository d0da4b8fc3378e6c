"""Identifiers, amounts and personal fields as nodes of the graph."""

import pytest

from router.runtime.resources import shipped
from tests.inference.test_needs import ACCOUNTS, call, many, record
from tests.support.bank import EVERYONE, PAY, spec

IBANS = (shipped("ontology") / "queries/apis-that-return-an-iban.rq").read_text()
SOURCES = (shipped("ontology") / "queries/sources-of-identifiers.rq").read_text()


def rows(bank, query):
    return [tuple(row.values()) for row in bank.router.sparql(query).rows]


def test_the_graph_names_the_field_that_gives_an_identifier(bank):
    bank.add("bank", ACCOUNTS, infer=True)

    assert rows(bank, SOURCES) == [("bank/getBalance", "id", "bank/listAccounts", "data[].id", "inferred")]


def test_a_shared_personal_path_counts_only_for_the_replies_that_hold_it(bank):
    party = {"$ref": "#/components/schemas/Party"}
    deep = party
    for name in "abcdefgh":
        deep = record(**{name: many(deep)})
    paths = {
        "/deep": {"get": call("deep", gives=deep)},
        "/rates": {"get": call("rates", gives=record("rate"))},
        "/own": {"get": call("own", gives=record(bank=record("iban")))},
        "/both": {"get": call("both", gives=record(bank=record("iban"), payee=party))},
        "/exact": {"get": call("exact", gives=record(rows=many(record("account-no"))))},
    }
    document = spec(paths, components={"schemas": {"Party": {"oneOf": [record("iban", parent=party)]}}})
    unmarked = {"personal": {"bank.iban": False}}
    personal = {"**.iban": "Iban", 'rows[]."account-no"': "Iban"}
    bank.add("bank", document, personal=personal, operations={"own": unmarked, "both": unmarked})

    assert rows(bank, IBANS) == [
        ("bank", "bank/both", "**.iban"),
        ("bank", "bank/deep", "**.iban"),
        ("bank", "bank/exact", 'rows[]."account-no"'),
    ]
    assert rows(bank, "SELECT (COUNT(*) AS ?n) { ?field r:valueType fin:Iban }") == [(3,)]


def test_an_amount_has_its_currency_and_unit(bank):
    amount = {"money": "body.value", "currency": "body.currency", "minor_units": True}
    bank.add("bank", PAY, operations={"pay": {"facts": {"amount": amount, "payee": {"string": "body.to"}}}})

    query = """SELECT ?id ?path ?currency ?minor {
        [] r:id ?id ; r:takes [ a r:AmountField ; r:fieldPath ?path ; r:currencyPath ?currency ; r:inMinorUnits ?minor ]
    }"""
    assert rows(bank, query) == [("bank/pay", "body.value", "body.currency", True)]


@pytest.mark.slow
def test_a_hidden_operation_leaves_none_of_its_fields(bank):
    hidden = {"listAccounts": {"data_classification": "restricted", "personal": {"data[].owner": "Name"}}}
    forbid = """@id("guests") forbid (principal in Role::"guest", action, resource)
        when { resource has classification && resource.classification == "restricted" };"""
    bank.prod(EVERYONE, forbid, bank=(ACCOUNTS, {"infer": True, "data_classification": "public", "operations": hidden}))

    def everything(**caller):
        graph = bank.toolbox(**caller).graph
        return graph.sparql_serialized("CONSTRUCT WHERE { ?s ?p ?o }", "ntriples").content.decode()

    whole, part = everything(), everything(roles={"guest"})

    assert "bank/getBalance" in part
    for trace in ("listAccounts", "data[].id", "data[].owner", "#takes-id"):
        assert trace in whole
        assert trace not in part
