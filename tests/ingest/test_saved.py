"""Each kind of file, as people save it, reads like a clean one or gets a message that names the cause."""

import json
from pathlib import Path

import pytest
import yaml

from router.openapi import limits
from tests.support.bank import QUOTE, operation, parameter, refused, spec

FILES = {
    "apis/_defaults.yaml": "# Für alle\nowner: Zoë\nrate_limits:\n  - 60/minute\n",
    "apis/quotes/_defaults.yaml": "# Nothing yet\n",
    "apis/quotes/manifest.yaml": "name: quotes\nspec: spec.yaml\noverlays: [fix.yaml]\nsunset: 2040-01-31\n",
    "apis/quotes/spec.yaml": yaml.safe_dump(spec(QUOTE)).replace("title: Test", "description: {$ref: about.md}"),
    "apis/quotes/about.md": "Cours\nà jour\n",
    "apis/quotes/fix.yaml": "overlay: 1.1.0\nactions:\n- target: $.info\n  update:\n    title: |\n      Café\n",
    "apis/rules.cedar": '// Für alle\n@id("all")\npermit (principal, action, resource);\n',
    "apis/facts.ttl": '# Für alle\n<urn:bank:desk>\n\t<urn:bank:name> "Zoë" .\n',
}


def save(bank, encoding="utf-8", ending="\n", start=""):
    for name, text in FILES.items():
        bank.write(name, (start + text.replace("\n", ending)).encode(encoding))
    return bank.folder / "apis"


def test_encodings_and_line_endings_change_nothing(bank):
    revision = bank.router.apply(save(bank)).revision
    assert [(api.name, api.owner) for api in bank.router.apis()] == [("quotes", "Zoë")]

    for form in [
        ("utf-8-sig", "\n"),
        ("utf-8", "\r\n"),
        ("utf-8", "\r"),
        ("utf-16", "\r\n"),
        ("utf-16-be", "\n", "\ufeff"),
        ("utf-16-le", "\n"),
    ]:
        assert bank.router.apply(save(bank, *form)).revision == revision, form


@pytest.mark.parametrize("name", [name for name in FILES if not name.endswith(".md")])
def test_legacy_encoding_is_named(bank, cli, name):
    folder = save(bank)
    bank.write(name, "\n# Für\n".encode("cp1252") + FILES[name].encode())

    status, _, said = cli("apply", folder)

    assert status == 1
    assert all(words in " ".join(said.split()) for words in ("line 2", "save it as UTF-8"))


def test_spec_of_a_broken_utf16_manifest_does_not_go_in_bare(bank):
    bank.write("apis/prices.json", spec(QUOTE))
    bank.write("apis/manifest.yaml", "name: quotes\nspec: prices.json\nrate_limits: [1/day".encode("utf-16"))

    assert bank.router.onboard(bank.folder / "apis").rejected
    assert bank.router.apis() == []


def test_yaml_with_anchors_and_unquoted_versions_is_the_same_version_as_json(bank):
    get = {"get": {"responses": {"200": {"description": "OK"}}}}
    info = {"title": "T", "version": "1.10", "x-since": "2031-03-04"}
    clean = json.dumps({"swagger": "2.0", "info": info, "paths": {"/a": get, "/b": get}}, indent="\t")
    typed = "paths:\n  /a: &get {get: {responses: {200: {description: OK}}}}\n  /b: {<<: *get}\n"
    typed += "swagger: 2.0\ninfo: {title: T, version: 1.10, x-since: 2031-03-04}"
    bank.router.onboard(bank.write("a.json", clean), name="a")

    assert not bank.router.onboard(bank.write("a.yaml", typed), name="a").apis[0].changed
    assert bank.router.onboard(bank.write("a.yaml", typed.replace("1.10", "1.1")), name="a").apis[0].changed


def test_quoted_false_in_a_spec_is_false(bank):
    optional = parameter("symbol") | {"required": "false"}
    bank.add("quotes", {"/quote": {"get": operation("quote", optional, deprecated="false")}})

    assert bank.tools.call_api("quotes/quote", {}).status == 200
    assert not bank.router.operations()[0].deprecated


def test_quoting_a_flag_is_no_change_and_quoting_data_is(bank):
    def sync(flag, datum):
        schema = {"properties": {"default": {"nullable": flag}}, "default": {"required": datum}}
        bank.write("part.json", parameter("filter") | {"required": flag, "schema": schema})
        bank.write("a.json", spec({"/a": {"get": operation("a", {"$ref": "part.json"}, deprecated=flag)}}))
        if not bank.router.apis():
            bank.router.onboard(bank.folder / "a.json")
        return bank.router.sync().sources[0].version

    assert [sync(False, False), sync("false", False), sync(False, "false")] == [1, 1, 2]
    assert [sync("true", False), sync(True, False)] == [3, 3]


def test_quoted_bound_in_a_spec_holds(bank):
    short = parameter("symbol") | {"schema": {"type": "string", "maxLength": "3"}}
    bank.add("quotes", {"/quote": {"get": operation("quote", short)}})

    with refused("invalid_arguments", "symbol"):
        bank.tools.call_api("quotes/quote", {"symbol": "ABCD"})


def test_spellings_in_defaults_are_the_same_version(bank):
    bank.write("apis/_defaults.yaml", "rate_limits: [60/min]\npublish_safe_changes: false\nsunset: '2040-01-31'")
    bank.add("quotes", QUOTE)
    bank.write("apis/_defaults.yaml", "rate_limits: 60 per minute\npublish_safe_changes: 'false'\nsunset: 2040-01-31")

    assert bank.router.sync().sources[0].status == "unchanged"


@pytest.mark.parametrize(
    ("page", "stated"),
    [
        ("reference/limits", f"| {limits.MAX_DOCUMENT_BYTES // 10**6} MB"),
        ("reference/limits", f"| {limits.MAX_NESTING} levels"),
        ("reference/limits", f"| {limits.MAX_ALIAS_BYTES // 10**6} MB"),
        ("reference/manifest", f"| {limits.MAX_OVERLAY_BYTES // 10**6} MB"),
        ("reference/manifest", f"| {limits.MAX_OVERLAY_STEPS:,}"),
    ],
)
def test_limits_are_in_the_docs(page, stated):
    assert stated in (Path(__file__).parents[2] / "docs" / f"{page}.md").read_text(encoding="utf-8")
