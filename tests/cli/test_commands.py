"""The terminal: output, JSON and exit status."""

import json
import os
import subprocess
import sys
from decimal import Decimal

import pytest

from router.cli.commands import PANELS
from tests.support.bank import QUOTE, operation
from tests.support.provider import reply


@pytest.mark.slow
def test_from_onboarding_to_the_audit(bank, cli):
    bank.provider("quotes").answers(reply('{"c": 12345678901234567.890}'))

    assert "quotes@1: 1 operation\n" in cli("onboard", bank.source("quotes", QUOTE))[1]
    assert json.loads(cli("find", "latest price", "--json")[1])["candidates"][0]["operation"]["id"] == "quotes/quote"
    assert "symbol" in cli("describe", "quotes/quote")[1]
    assert "an API named 'Quotes'" in "".join(cli("operations", "Quotes")[1:])
    status, output, _ = cli("call", "quotes/quote", "--args", '{"symbol": "A"}', "--user", "u17", "--json")
    result = json.loads(output, parse_float=Decimal)
    records = json.loads(cli("audit", "list", "--call", result["audit_id"], "--json")[1])

    assert (status, str(result["data"]["c"])) == (0, "12345678901234567.890")
    assert [(record["kind"], record["user"]) for record in records] == [("intent", "u17"), ("outcome", "u17")]
    assert "quotes/quote" in cli("audit", "list")[1]
    assert cli("sparql", "SELECT ?id { ?op r:id ?id }")[1] == "id\nquotes/quote\n"


def test_failure_exits_with_1_and_a_hint(cli):
    status, output, errors = cli("call", "no/such", "--json")

    assert (status, json.loads(output)["error"]["code"]) == (1, "unknown_operation")
    assert "hint: Run `router onboard" in errors


@pytest.mark.parametrize("arguments", [["call", "a/b", "--args", "{oops"], ["call", "a/b", "--args", "[]"], ["find"]])
def test_wrong_usage_exits_with_2(cli, arguments):
    assert cli(*arguments)[0] == 2


def test_folder_with_a_bad_file_exits_with_1(bank, cli):
    bank.source("quotes", QUOTE)
    bank.write("apis/bad.json", "{")

    status, output, errors = cli("onboard", bank.folder / "apis")

    assert (status, "quotes@1" in output, "bad.json" in errors) == (1, True, True)


def test_export_in_an_unknown_format_leaves_the_file_alone(bank, cli):
    bank.add("quotes", QUOTE)
    file = bank.write("out.ttl", "earlier")

    assert cli("export", "-o", file, "--format", "xml")[0] == 1
    assert file.read_text() == "earlier"
    assert cli("export", "-o", file)[0] == 0
    assert "quotes/quote" in file.read_text()


def test_export_does_not_put_a_file_in_the_place_of_a_pipe(bank, cli):
    os.mkfifo(pipe := bank.folder / "graph.ttl")

    assert "not a regular file" in cli("export", "-o", pipe)[2]
    assert pipe.is_fifo()


def test_text_of_a_spec_or_reply_cannot_steer_the_terminal(bank, cli):
    provider = bank.add("a", {"/p": {"get": operation("p", summary="price \x1b[2J[bold]")}})
    provider.answers(reply("\x1b]0;title\x07", headers={"Content-Type": "text/plain"}))

    for arguments in (["find", "price"], ["describe", "a/p"], ["call", "a/p"]):
        status, output, _ = cli(*arguments)
        assert (status, "\x1b" in output) == (0, False)


def test_faulty_settings_are_named(bank, cli):
    bank.configure("[gateway]\ntimeout = 3")

    assert "Did you mean 'timeout_s'" in cli("apis")[2]


def test_help_loads_no_heavy_library():
    run = subprocess.run([sys.executable, "-X", "importtime", "-m", "router", "--help"], capture_output=True, text=True)

    loaded = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"sqlalchemy", "rdflib", "pyoxigraph", "tantivy", "smolagents", "httpx", "numpy", "pydantic"}


@pytest.mark.slow
def test_a_command_loads_neither_other_commands_nor_onboarding(bank):
    program = "import sys\nfrom router.cli import main\ntry:\n    main()\nfinally:\n    print(*sys.modules)"
    command = [sys.executable, "-c", program, "--home", bank.home, "describe", "no/such"]
    run = subprocess.run(command, capture_output=True, text=True)

    loaded = set(run.stdout.split())
    assert "unknown_operation" in run.stderr and "router.cli.tools" in loaded
    assert not loaded & {"router.cli.catalog", "router.cli.serve", "router.inference", "yaml"}


def test_the_help_lists_commands_that_are_not_loaded_and_suggests_them(cli):
    listing = cli("--help")[1]

    assert all(f" {command.name} " in listing for commands in PANELS.values() for command in commands)
    assert "'describe'" in cli("descibe")[2]
    assert "rotate-key" in cli("audit", "--help")[1]
