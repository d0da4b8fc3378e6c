"""A folder says which files gave no API, and a file that is there for another tool does not stop it."""

from pathlib import Path

import pytest

from tests.ingest.test_postman import cards, collection
from tests.support.bank import EVERYONE, QUOTE, refused, spec

WSDL = '<?xml version="1.0"?>\n<wsdl:definitions name="Ledger" xmlns:wsdl="http://schemas.xmlsoap.org/wsdl/"/>'
PROTO = '// The ledger.\nsyntax = "proto3";\nservice Ledger {}'


@pytest.fixture
def folder(bank):
    shared = {"components": {"schemas": {"Money": {"$ref": "parts/money.yaml"}}}}
    files = {
        "quotes.yaml": spec(QUOTE, **shared),
        "parts/money.yaml": "type: object",
        "quotes.json": cards("https://cards.example"),
        "empty.json": collection(),
        "flows.arazzo.yaml": "arazzo: 1.0.1\nworkflows: 7",
        "introspection.json": {"data": {"__schema": 7}},
        "a.graphql": "type Query { broken: Missing",
        "ledger.xml": WSDL,
        "ledger.proto": PROTO,
        "monitor.yaml": "name: monitor\nendpoints: {health: /up}",
        "README.md": "Our APIs.",
    }
    for name, content in files.items():
        bank.write(f"apis/{name}", content)
    return bank.folder / "apis"


def kinds(report):
    return {Path(file.source).name: file.kind for file in report.passed_over}


def test_onboard_and_apply_name_each_file_that_they_passed_over(bank, folder):
    onboarded = bank.router.onboard(folder)
    bank.write("apis/rules.cedar", EVERYONE)

    assert ([(api.name, api.operations) for api in onboarded.apis], onboarded.rejected) == ([("quotes", 1)], ())
    assert bank.router.sync().ok
    assert kinds(onboarded) == {
        **dict.fromkeys(
            ["quotes.json", "empty.json", "flows.arazzo.yaml", "introspection.json", "a.graphql"], "faulty"
        ),
        **dict.fromkeys(["ledger.xml", "ledger.proto"], "unsupported"),
        **dict.fromkeys(["monitor.yaml", "README.md"], "unrelated"),
    }
    assert kinds(bank.router.apply(folder, check=True)) == kinds(bank.router.apply(folder)) == kinds(onboarded)


@pytest.mark.slow
def test_lint_advises_on_a_faulty_one_without_failing(bank, folder):
    linted = bank.router.lint(folder)

    assert linted.unreadable == ()
    assert "It would be passed over" in next(api for api in linted.apis if "flows" in api.source).findings[0].message


def test_the_commands_print_them(folder, cli):
    for command in (["onboard"], ["apply"], ["apply", "--check"]):
        status, output, _ = cli(*command, folder)

        assert status == 0
        assert "ledger.xml: It is a WSDL file (SOAP), which is not supported." in output
    assert "The catalog matches the rest of the folder." in output


def test_a_fault_stops_apply_if_a_manifest_names_the_file_or_its_api_is_served(bank, folder):
    bank.write("apis/cards.json", cards("https://cards.example"))
    bank.router.apply(folder)

    manifest = bank.write("apis/flows.yaml", "name: flows\nspec: flows.arazzo.yaml")
    with refused("invalid_spec", "Nothing was applied", "flows.arazzo.yaml"):
        bank.router.apply(folder)
    manifest.unlink()
    bank.write("apis/cards.json", collection())
    with refused("invalid_spec", "Nothing was applied", "cards.json"):
        bank.router.apply(folder)


@pytest.mark.parametrize(("content", "words"), [(WSDL, "a WSDL file"), (PROTO, "a .proto file")])
def test_an_unsupported_file_is_named_for_what_it_is(bank, content, words):
    file = bank.write("old/service", content)

    for source in (file, file.parent, bank.write("m.yaml", "name: ledger\nspec: old/service")):
        with refused("invalid_spec", words, "not supported"):
            bank.router.onboard(source)
