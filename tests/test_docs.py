"""The manual names everything that a user can write or meet."""

import re
import shlex
import tomllib
from pathlib import Path
from typing import Literal

import pytest
import rdflib
import yaml
from pydantic import Field

from router.config.manifest import Manifest
from router.config.settings import Settings
from router.model.strict import StrictModel
from scripts import reference
from tests.release.surface import commands, error_codes, keys
from tests.support.bank import QUOTE, operation, parameter, spec

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def examples(name, language):
    found = re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)
    assert found
    return found


@pytest.fixture(scope="module")
def generated():
    return reference.pages()


def test_the_generated_reference_is_current(generated):
    stale = [file.name for file, text in generated.items() if file.read_text() != text]

    assert stale == [], "Run `make reference`, and commit the pages."


def test_the_reference_has_every_setting_and_command(generated):
    settings, listed = (generated[reference.FOLDER / f"{name}.md"] for name in ("settings", "commands"))

    assert [key for key in keys(Settings) if f"\n| `{key}` |" not in settings] == []
    assert set(re.findall(r"^### (router .*)", listed, re.MULTILINE)) == {
        path for path, command in commands() if not hasattr(command, "commands")
    }


class Section(StrictModel):
    tries: int = Field(default=2, ge=1, le=5000)
    """How often to
    try."""
    mode: Literal["fast", "safe"]
    """How to try."""


class Undescribed(Section):
    secret: bool = False


def test_a_key_is_listed_with_its_type_bounds_default_and_docstring():
    assert reference.key_tables(Section, prefix="job.")["Section"].splitlines()[2:] == [
        "| `job.tries` | integer ≥ 1, ≤ 5,000 | `2` | How often to try. |",
        "| `job.mode` | `fast`, `safe` | required | How to try. |",
    ]


def test_a_key_without_a_description_or_a_table_without_a_place_is_refused():
    with pytest.raises(reference.Undocumented, match=r"Undescribed\.secret has no description"):
        reference.key_tables(Undescribed)
    with pytest.raises(reference.Undocumented, match="generated: Section"):
        reference.fill("# Settings\n", reference.key_tables(Section))


def test_every_error_code_is_documented():
    explained = re.findall(r"^\| `(\w+)` \| [A-Z]", page("reference/errors"), re.MULTILINE)

    assert set(explained) == error_codes() - {"router_error"}


def test_every_core_term_is_documented():
    core = rdflib.Graph().parse(ROOT / "ontology/core.ttl")
    terms = {term.partition("#")[2] for term in core.subjects() if term.startswith("urn:kg-api-router:core#")}

    assert set(re.findall(r"`r:(\w+)", page("reference/ontology"))) == terms
    assert set(core.subjects()) == set(core.subjects(rdflib.RDFS.comment))


def test_settings_examples_are_valid():
    for example in examples("reference/settings", "toml"):
        assert Settings.model_validate({"environment": "dev"} | tomllib.loads(example)) != Settings(environment="dev")


@pytest.mark.parametrize("example", examples("reference/manifest", "yaml"), ids=lambda text: text.partition(":")[0])
def test_manifest_examples_are_valid(bank, example):
    document = yaml.safe_load(example)
    if "overlay" in document:
        paths = {"/quote": {"get": operation("quote", parameter("symbol"))}, "/internal": {"get": operation("hidden")}}
        bank.write("apis/vendor/fixes.yaml", example)
        bank.add("vendor", paths, overlays=["fixes.yaml"])
        assert [one.id for one in bank.router.operations()] == ["vendor/quote"]
    elif "name" in document:
        bank.write("openapi.yaml", spec(QUOTE, servers=[{"url": bank.provider("finnhub").origin}]))
        bank.router.onboard(bank.write("manifest.yaml", example))
        assert [list(one.provides) for one in bank.router.operations()] == [["PriceTick"]]
    else:
        assert Manifest.model_validate({"name": "a", "spec": "a.yaml"} | document).model_fields_set > set(document)


def test_graph_examples_run(bank, monkeypatch):
    monkeypatch.chdir(ROOT)
    situation, fragment, whole = examples("reference/ontology", "turtle")
    prefixes = "".join(re.findall(r"@prefix .*\n", (ROOT / "ontology/finance/processes.ttl").read_text()))
    bank.router.onboard(ROOT / "specs/finnhub")
    bank.router.onboard(bank.write("facts.ttl", whole + prefixes + situation))
    lines = [shlex.split(line) for block in examples("reference/ontology", "sh") for line in block.splitlines()]
    queries = [Path(line[2][1:]).read_text() if line[2][0] == "@" else line[2] for line in lines if line[1] == "sparql"]

    answers = [bank.router.sparql(query).rows for query in queries]

    assert len(answers) >= 6 and "finnhub" in str(answers[0])
    assert "building" in str(
        bank.router.sparql("SELECT ?name { ?c skos:prefLabel 'desk vacancy' ; r:input/r:name ?name }").rows
    )
    assert (None, rdflib.URIRef("urn:kg-api-router:core#steps"), None) in rdflib.Graph().parse(data=prefixes + fragment)


@pytest.mark.parametrize("file", PAGES, ids=lambda file: file.name)
def test_links_lead_somewhere(file):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", file.read_text())

    assert [target for target in targets if not (file.parent / target).exists()] == []
