import csv
import io
import json
from datetime import date

import pytest
from pyoxigraph import RdfFormat, Store

from router.audit import Event
from tests.support.bank import refused


def test_filters_choose_records(bank, desk, cli):
    first = desk.pay("10.00").audit_id
    bank.clock.advance(days=1)
    desk.payments(owner="treasury")
    second = desk.pay("20.00", bank.toolbox("payroll", user="u9"), payee="Globex").audit_id

    def calls(*options):
        lines = cli("audit", "list", "--format", "jsonl", *options)[1].splitlines()
        return {json.loads(line)["call_id"] for line in lines} - {None}

    assert calls("--agent", "treasury") == calls("--version", 1) == calls("--until", "2031-03-05") == {first}
    assert calls("--user", "u9") == calls("--value", "Globex") == calls("--since", "2031-03-04T13:01+01:00") == {second}
    assert calls("--operation", "payments/pay", "--outcome", "ok", "--kind", "outcome") == {first, second}
    assert calls("--api", "other") == set()
    assert {one.call_id for one in desk.compliance.records(kind="intent", since=date(2031, 3, 5))} == {second}
    assert json.loads(cli("audit", "list", "--agent", "nobody", "--json")[1]) == []


@pytest.mark.parametrize(
    "filters", [{"since": "yesterday"}, {"since": "2031-03-05", "until": "2031-03-04"}, {"agnet": "a"}, {"until": 3}]
)
def test_a_bad_filter_is_refused(bank, filters):
    with refused("invalid_arguments"):
        bank.router.compliance.records(**filters)


@pytest.mark.parametrize("format", ["table", "json", "jsonl", "csv", "turtle"])
def test_personal_values_need_a_reason_which_is_recorded(bank, desk, cli, format):
    desk.pay("10.00")
    listing = ("audit", "list", "--format", format)

    assert "Acme" not in cli(*listing)[1]
    assert cli(*listing, "--reveal")[:2] == (1, "")
    assert bank.records(kind="reveal") == []
    assert "Acme" in cli(*listing, "--reveal", "--reason", "case 7", "--actor", "officer")[1]
    assert [(one.actor, one.details["reason"]) for one in bank.records(kind="reveal")] == [("officer", "case 7")]


def test_csv_holds_no_formula_and_no_format_moves_the_cursor(bank, cli):
    for name in ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\uff1d1", "\t=1", "\r=1", "a\x9b2J\n=1"]:
        bank.router.audit.write(Event(kind="find", agent=name))

    rows = list(csv.DictReader(io.StringIO(cli("audit", "list", "--format", "csv")[1])))

    assert [row["agent"][0] for row in rows] == [*"''''''\\\\a"]
    for format in ("table", "json", "jsonl", "csv", "turtle"):
        assert cli("audit", "list", "--format", format)[1].replace("\n", "").isprintable()


def test_export_reads_the_log_as_it_goes(bank):
    audit = bank.router.audit
    audit.commit(lambda connection: [audit.append(connection, Event(kind="find")) for _ in range(600)])
    pieces = bank.router.compliance.export("table")
    next(pieces)
    audit.write(Event(kind="find", agent="late"))

    assert "late" in list(pieces)[-1]


def test_provenance_joins_the_catalog(bank, desk):
    desk.pay("10.00", bank.toolbox('tre"as> ury', user="u17"))
    store, catalog = Store(), io.BytesIO()
    bank.router.export(catalog)
    store.load(catalog.getvalue(), format=RdfFormat.TURTLE)
    store.load("".join(desk.compliance.export("turtle")), format=RdfFormat.TURTLE)

    rows = store.query("""
        PREFIX prov: <http://www.w3.org/ns/prov#> PREFIX r: <urn:kg-api-router:core#>
        SELECT DISTINCT ?who ?class ?number {
          ?record a prov:Activity ; prov:wasAssociatedWith/<http://purl.org/dc/terms/identifier> ?who ;
            prov:used [ a r:Operation ; r:dataClassification ?class ], [ r:versionNumber ?number ] }""")

    assert [[one.value for one in row] for row in rows] == [['tre"as> ury', "restricted", "1"]]


def test_a_misspelt_kind_or_outcome_is_pointed_out(desk, cli):
    desk.pay("1.00")

    assert "kind 'intnet'" in cli("audit", "list", "--kind", "intnet")[2]
    assert "outcome 'okay'" in cli("audit", "list", "--outcome", "okay")[2]
    assert cli("audit", "list", "--kind", "intent", "--outcome", "ok")[2] == ""
