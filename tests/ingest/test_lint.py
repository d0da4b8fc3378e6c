import json

import pytest

from tests.support.bank import QUOTE, operation, refused, spec

pytestmark = pytest.mark.slow

COMPLETE = {"owner": "markets", "rate_limits": "1/second", "data_classification": "public"}


def said(report, by):
    return " ".join(one.message for api in report.apis for one in api.findings if one.by == by)


def test_three_kinds_of_advice_and_no_home(bank, cli):
    source = bank.write("quotes.json", spec({"/quote": {"get": operation("quote", deprecated="perhaps")}}))

    status, out, _ = cli("lint", source, "--json")

    findings = {(one["by"], one["message"]) for one in json.loads(out)["apis"][0]["findings"]}
    assert status == 0
    assert any(by == "router" and "no server" in message for by, message in findings)
    assert any(by == "prance" and "paths./quote.get.deprecated" in message for by, message in findings)
    assert ("shacl", "Nobody answers for this API: give `owner`.") in findings
    assert not bank.home.exists()


def test_a_sound_api_has_no_findings_and_is_not_stored(bank, cli):
    assert cli("lint", bank.source("quotes", QUOTE, **COMPLETE))[:2] == (0, "quotes: no findings\n")
    assert bank.router.lint(bank.folder / "apis").apis[0].findings == ()
    assert bank.records() == []
    with refused("not_found"):
        bank.router.review.versions("quotes")


def test_only_an_unreadable_source_fails(bank, cli):
    status, out, _ = cli("lint", bank.source("quotes", QUOTE, operations={"absent": {}}))
    assert (status, "would not onboard" in out) == (0, True)

    broken = bank.write("apis/broken.yaml", "openapi: 3.0.0\npaths: [")
    assert cli("lint", broken)[0] == 1
    status, out, error = cli("lint", bank.folder / "apis")
    assert (status, "quotes:" in out, "broken.yaml" in error) == (1, True, True)


def test_a_deployments_own_shapes_count(bank):
    bank.write(
        "home/ontology/house.ttl",
        """@prefix r: <urn:kg-api-router:core#> . @prefix sh: <http://www.w3.org/ns/shacl#> .
        <urn:house:priced> a sh:NodeShape ; sh:targetClass r:Operation ;
            sh:property [ sh:path r:costPerRequest ; sh:minCount 1 ; sh:message "Give a cost." ] .""",
    )
    assert said(bank.router.lint(bank.source("quotes", QUOTE, **COMPLETE)), "shacl") == "GET /quote: Give a cost."


@pytest.mark.parametrize("version", ["3.0.3", "3.1.0"])
def test_prance_fetches_nothing(bank, version):
    elsewhere = bank.provider("elsewhere")
    url, plain = f"{elsewhere.origin}/schema.json", {"$ref": "#/components/schemas/Plain"}
    schemas = [
        {"$ref": url},
        {"$ref": "#/components/schemas/Plain/example"},
        {"$id": url, "allOf": [plain], "default": {}},
        {"$dynamicRef": url, "default": {}},
        {"oneOf": [plain], "discriminator": {"propertyName": "k", "mapping": {"a": url}}, "default": {"k": "a"}},
    ]
    for schema in schemas:
        components = {"schemas": {"Tried": schema, "Plain": {"type": "object", "example": {"$ref": url}}}}
        bank.write(f"specs/{schemas.index(schema)}.json", spec(QUOTE, openapi=version, components=components))

    assert len(bank.router.lint(bank.folder / "specs").apis) == len(schemas)
    assert elsewhere.requests == []
