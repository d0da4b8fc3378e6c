"""An inventory becomes manifests, and importing it again keeps what people added."""

import json

import pytest
import yaml

from tests.support.bank import QUOTE, refused, spec

HEAD = "name,spec,owner,rate limits,cost,classification\n"
CLEAN = HEAD + "quotes,quotes.json,Märkte,60/minute; 5/second,0.002 EUR,internal\n"
EXPECTED = {
    "name": "quotes",
    "spec": "../quotes.json",
    "owner": "Märkte",
    "rate_limits": ["60/minute", "5/second"],
    "cost_per_request": "0.002 EUR",
    "data_classification": "internal",
}
GERMAN = (
    "Our APIs;;\r\n\r\n API Name ;SPEC_URL;Team;Rate-Limit;Cost (EUR);Data Classification;Notes\r\n"
    'quotes ;.\\quotes.json;Märkte;"60 per min\n5/s";0,002;internal;"a; b"\r\n;;;;;;\r\n'
)
BACKSTAGE = """\
apiVersion: backstage.io/v1alpha1
kind: Component
metadata: {name: web}
---
apiVersion: backstage.io/v1alpha1
kind: API
metadata:
  name: quotes
  labels: {classification: internal}
  annotations: {bank.example/rate-limits: "60/minute, 5/second", bank.example/cost: 0.002 EUR}
spec: {type: openapi, owner: "group:default/Märkte", definition: {$text: ./quotes.json}}
"""


@pytest.fixture
def run(bank):
    bank.write("quotes.json", spec(QUOTE))
    return lambda content: bank.router.import_inventory(bank.write("inventory", content), bank.folder / "apis")


@pytest.mark.parametrize(
    "content",
    [CLEAN, GERMAN.encode("utf-8-sig"), CLEAN.replace(",", "\t").replace("0.002", "2E-03").encode("utf-16"), BACKSTAGE],
)
def test_each_form_gives_the_same_manifest(bank, run, content):
    report = run(content)

    assert report.rejected == ()
    assert yaml.safe_load((bank.folder / "apis/quotes.yaml").read_text()) == EXPECTED
    assert [one.status for one in run(content).manifests] == ["unchanged"]


def test_a_second_import_changes_only_the_values_that_differ(bank, run):
    written = (
        "# Ours.\nname: quotes\nspec: ../../quotes.json\nowner:   old  # ask first\ncost_per_request: EUR 0.002\n"
        "rate_limits:\n  - 1/second  # by contract\n\n# Tuned.\noperations:\n  quote: {effect: read}\n"
    )
    file = bank.write("apis/markets/renamed.yaml", written.replace("\n", "\r\n"))
    bank.write("apis/gone.yaml", "name: gone\nspec: ../quotes.json")

    report = run(CLEAN)

    assert (report.manifests[0].keys, report.unlisted) == (("data_classification", "owner", "rate_limits"), ("gone",))
    assert file.read_bytes().decode().replace("\r\n", "|") == (
        '# Ours.|name: quotes|spec: ../../quotes.json|owner: "Märkte"  # ask first|cost_per_request: EUR 0.002|'
        'data_classification: internal|rate_limits: ["60/minute", "5/second"]  # by contract||# Tuned.|'
        "operations:|  quote: {effect: read}|"
    )
    bank.router.onboard(bank.folder / "apis")
    assert bank.router.manifest("quotes")["owner"] == "Märkte"


@pytest.mark.parametrize(
    "written",
    [
        '{\n  "name": "quotes",\n  "spec": "old.json"\n}',
        "name: quotes\nspec: old.json\nowner:\nrate_limits:\n- 1/s # one\n# two\n- 9/m",
        "---\nowner: >\n  a long\n  name\nname: quotes\nspec: 'old.json'\n",
    ],
)
def test_a_manifest_in_any_style_is_updated(bank, run, written):
    file = bank.write("apis/quotes.yaml", written)

    assert run(CLEAN).rejected == ()
    assert yaml.safe_load(file.read_text()) == EXPECTED
    assert file.read_text().count("#") == written.count("#")


def test_bad_rows_are_named_and_the_rest_go_in(bank, cli, run):
    broken = bank.write("apis/broken.yaml", "name: broken\nspec: [")
    rows = {
        ",quotes.json,a": "no name",
        "b,missing.json": "is not a file",
        "c,quotes.json,a,lots": "rate_limits",
        'd,quotes.json,a,,"1,000 EUR"': "decimals or thousands",
        "e,ledger.wsdl": "WSDL",
        "f,quotes.json,a,,0,002 EUR,internal": "more cells",
        "i,quotes.json,#REF!": "spreadsheet's error",
        "g,,a": "names no spec",
        "../h,quotes.json": "`name`",
        "broken,quotes.json": "cannot be read",
    }
    inventory = bank.write("inventory.csv", HEAD + "\n".join(rows) + '\nok,quotes.json,"x\ncredential: y"\nok,q')

    status, _, errors = cli("import-inventory", inventory, bank.folder / "apis")

    lines = [line for line in errors.splitlines() if line.startswith("error")]
    assert status == 1
    for number, words in enumerate(rows.values(), 2):
        assert f"row {number}" in lines[number - 2]
        assert words in lines[number - 2]
    assert "row 12 has the same name" in lines[-1]
    assert sorted(file.name for file in broken.parent.iterdir()) == ["broken.yaml", "ok.yaml"]
    assert "credential" not in yaml.safe_load((broken.parent / "ok.yaml").read_text())
    assert broken.read_text() == "name: broken\nspec: ["


def test_an_entity_may_hold_its_spec(bank, run):
    def entity(name, kind):
        body = {"type": kind, "definition": json.dumps(spec(QUOTE))}
        return {"apiVersion": "backstage.io/v1alpha1", "kind": "API", "metadata": {"name": name}, "spec": body}

    report = run([entity("quotes", "openapi"), entity("ledger", "grpc")])

    assert "grpc, is not supported" in report.rejected[0].message
    assert [api.name for api in bank.router.onboard(bank.folder / "apis").apis] == ["quotes"]


def test_a_secret_in_the_credential_column_is_neither_written_nor_shown(run):
    report = run("name,spec,credential\nquotes,quotes.json,hunter2")

    assert report.manifests == ()
    assert "hunter2" not in str(report)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("a,b\n1,2", "no header row"),
        (b"PK\x03\x04", "workbook"),
        (HEAD, "lists no API"),
        ("name,api,spec", "each give"),
    ],
)
def test_a_file_that_is_no_inventory_is_refused(run, content, words):
    with refused("invalid_arguments", words):
        run(content)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("name,spec,Cost (per 1000 calls)\nq,quotes.json,2 EUR", "not that of one request"),
        ("name,spec,cost,currency\nq,quotes.json,$0.002,EUR", "dollar sign"),
        ("name,spec\nq,https://specs.example/q.json?api_key=hunter2", "holds a key"),
        ("name,spec\nQuotes,quotes.json", "another case"),
    ],
)
def test_a_row_that_would_be_misread_is_refused(run, content, words):
    assert run("name,spec,Cost (per call)\nquotes,quotes.json,2 EUR").rejected == ()

    report = run(content)

    assert report.manifests == ()
    assert words in report.rejected[0].message
    assert "hunter2" not in str(report)
