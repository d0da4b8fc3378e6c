"""The manual names everything that a user can write or meet."""

import re
import shlex
import tomllib
from operator import attrgetter
from pathlib import Path

import pytest
import rdflib
import yaml

from router.config.manifest import Manifest
from router.config.settings import Settings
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


def named(text):
    """The words that are set as code."""
    return set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL))))


def test_every_setting_is_documented():
    """A section's keys go by their full names. Those of a rule in a list, and Vault's, go by their own."""
    text, settings = page("reference/settings"), list(keys(Settings))
    leaves = [key for key in settings if not any(other.startswith(f"{key}.") for other in settings)]

    def documented(key):
        if key.startswith("vault."):
            return key.removeprefix("vault.") in named(page("reference/credentials"))
        section, _, last = key.rpartition(".")
        row = re.search(rf"^\| `{re.escape(section)}` .*", text, re.MULTILINE)
        return last in named(row[0]) if row else f"`{key.removeprefix('server.')}`" in text

    assert [key for key in leaves if not documented(key)] == []


def test_documented_settings_exist_with_their_defaults():
    rows = re.findall(
        r"^\| `([a-z_.]+)` \|(?: `ROUTER_\w+` \|| \|)? ([\d,]+) \|", page("reference/settings"), re.MULTILINE
    )
    defaults = Settings(environment="dev")

    assert len(rows) > 20
    for key, default in rows:
        within = defaults if key in keys(Settings) else defaults.server
        assert attrgetter(key)(within) == int(default.replace(",", "")), key


def test_every_manifest_key_is_documented():
    words = named(page("reference/manifest")) | named(page("reference/credentials"))

    assert [key for key in keys(Manifest) if key.rpartition(".")[2] not in words] == []


def test_every_error_code_is_documented():
    assert set(re.findall(r"^\| `(\w+)`", page("reference/errors"), re.MULTILINE)) == error_codes() - {"router_error"}


def test_every_core_term_is_documented():
    core = rdflib.Graph().parse(ROOT / "ontology/core.ttl")
    terms = {term.partition("#")[2] for term in core.subjects() if term.startswith("urn:kg-api-router:core#")}

    assert set(re.findall(r"`r:(\w+)", page("reference/ontology"))) == terms
    assert set(core.subjects()) == set(core.subjects(rdflib.RDFS.comment))


def test_every_command_and_flag_is_documented():
    text = page("reference/commands").replace("*caller*", "--agent --user --role --attribute")
    rows = re.findall(r"^\| `(router(?: [a-z-]+)+).*\|(.*)\|$", text, re.MULTILINE)

    assert {path: set(re.findall(r"--[\w-]+", flags)) for path, flags in rows} == {
        path: {max(one.opts, key=len) for one in command.params if one.opts[0].startswith("-")}
        for path, command in commands()
        if not hasattr(command, "commands")
    }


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
