"""The stand-ins that users' own tests are built from."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from router.testing import FakeProvider, ScriptedModel
from router.testing.mock import serve_mock
from tests.support.bank import PAY, QUOTE, operation, parameter, refused, secured, spec

DOCS = Path(__file__).parents[2] / "docs"
NODE = {"$ref": "#/components/schemas/Node"}
SCHEMAS = {
    "Node": {
        "properties": {
            "code": {"type": "string", "pattern": r"^[A-Z]{3}-\d{2}$"},
            "state": {"enum": ["open", "shut"]},
            "size": {"type": "integer", "minimum": 40},
            "parent": NODE,
            "children": {"type": "array", "items": NODE},
        }
    }
}


def answering(name, *parameters, **media):
    responses = {"200": {"description": "OK", "content": {"application/json": media}}}
    return {"get": operation(name, *parameters, responses=responses)}


NODES = spec(
    {
        "/nodes/{id}": answering("get", parameter("id", "path"), schema=NODE, example={"size": "not a number"}),
        "/nodes/top": answering("top", schema=NODE, example={"size": 41}),
        "/nodes": answering(
            "list", parameter("page", kind="integer"), example={"items": [1], "next": "https://a.test"}
        ),
    },
    components={"schemas": SCHEMAS},
)


def onboard(bank, document, **manifest):
    bank.write("spec.yaml", document)
    bank.router.onboard(bank.write("manifest.yaml", {"name": "api", "spec": "spec.yaml", **manifest}))
    return FakeProvider(bank.router, "api")


def test_it_answers_from_an_example_that_fits_or_else_from_the_schema(bank):
    fake = onboard(bank, NODES)

    assert bank.tools.call_api("api/top", {}).data == {"size": 41}
    built = bank.tools.call_api("api/get", {"id": "a b"}).data
    assert built == {"code": "ZZZ-11", "state": "open", "size": 41, "children": []}
    assert [request.path_values for request in fake.received("get")] == [{"id": "a b"}]


def test_its_requests_can_be_read_after_the_router_is_closed(bank):
    fake = onboard(bank, NODES)
    bank.tools.call_api("api/top", {})
    bank.router.close()

    assert [request.path for request in fake.received("api/top")] == ["/nodes/top"]
    assert fake.received("list") == []
    with refused("unknown_operation", "Did you mean 'list'?"):
        fake.received("lists")


def test_it_answers_from_a_swagger_example_where_the_spec_names_no_media_type(bank):
    response = {"description": "OK", "schema": {"type": "object"}, "examples": {"application/json": {"size": 41}}}
    paths = {"/top": {"get": {"operationId": "top", "responses": {"200": response}}}}
    onboard(bank, {"swagger": "2.0", "info": {"title": "Nodes"}, "host": "nodes.test", "paths": paths})

    assert bank.tools.call_api("api/top", {}).data == {"size": 41}


@pytest.mark.parametrize("paging", [{"style": "link", "next": "next"}, {"style": "page", "argument": "page"}])
def test_a_sample_list_ends(bank, paging):
    onboard(bank, NODES, operations={"list": {"pagination": {"items": "items", **paging}}})

    assert bank.tools.call_api("api/list", {}).data["items"] == [1]


def test_it_reads_no_credential_and_lets_no_call_out(bank):
    real = bank.provider("real")
    bank.add("other", QUOTE)
    document = secured(QUOTE, {"type": "apiKey", "in": "header", "name": "X-Key"})
    fake = onboard(bank, document, server=real.origin, credential="env:NOT_SET_ANYWHERE")

    bank.tools.call_api("api/quote", {"symbol": "A"})
    with refused("upstream_failed", "FakeProvider(router, 'other')"):
        bank.tools.call_api("other/quote", {"symbol": "A"})

    assert [(request.query, "x-key" in request.headers) for request in fake.requests] == [({"symbol": "A"}, False)]
    assert real.requests == bank.provider("other").requests == []


def test_counted_replies_and_faults_come_before_the_standing_reply(bank):
    fake = onboard(bank, spec(QUOTE | PAY))
    fake.reply("quote", lambda request: request.query)
    fake.fail("quote", 503)
    fake.reply("api/quote", {"first": True}, times=1)
    fake.fail("pay", "timeout")

    replies = [bank.tools.call_api("api/quote", {"symbol": "A"}).data for _ in range(2)]
    with refused("outcome_unknown"):
        bank.tools.call_api("api/pay", {"body": {"amount": 1}})

    assert replies == [{"first": True}, {"symbol": "A"}]
    assert [request.operation for request in fake.requests] == ["quote"] * 3 + ["pay"]


def test_mistakes_are_named(bank):
    fake = onboard(bank, spec(QUOTE))

    with refused("unknown_operation", "quote"):
        fake.reply("qoute", {})
    with refused("invalid_arguments", "timeout"):
        fake.fail(fault="slow")
    with refused("not_found"):
        FakeProvider(bank.router, "missing")
    with refused("agent_failed", "ScriptEnded"):
        bank.tools.ask("Anything?", model=ScriptedModel())


def test_production_takes_no_fake(bank, monkeypatch):
    monkeypatch.setenv("ROUTER_ENVIRONMENT", "prod")

    with refused("invalid_settings", "audit log"):
        FakeProvider(bank.router, "api")


@pytest.mark.slow
def test_the_manuals_example(bank, tmp_path, monkeypatch):
    monkeypatch.chdir(bank.folder)
    spec, test = re.findall(r"```\w+\n(.*?)```", (DOCS / "guides/developer/testing.md").read_text(), re.DOTALL)
    bank.write("payments.yaml", spec)
    names = {}
    exec(test, names)

    names["test_the_agent_pays_once"](tmp_path / "reader", monkeypatch)


@pytest.mark.slow
def test_the_mock_of_a_manifest_keeps_no_way_to_the_real_server(bank):
    real = bank.provider("real")
    bank.write("spec.yaml", NODES)
    access = {"server": real.origin, "credential": "env:NOT_SET_ANYWHERE", "auth": "bearer"}
    source = bank.write("nodes.yaml", {"name": "nodes", "spec": "spec.yaml", **access, "operations": {"top": access}})
    written = bank.folder / "mock.yaml"
    command = [sys.executable, "-m", "router", "mock", source, "--port", "0", "--manifest", written]

    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert "http://127.0.0.1:" in process.stdout.readline()
            bank.router.onboard(written)
            assert bank.tools.call_api("nodes-mock/top", {}).data == {"size": 41}
        finally:
            process.send_signal(signal.SIGTERM)

    assert real.requests == []


def test_the_mock_replaces_only_its_own_file_and_names_a_busy_port(bank):
    source = bank.write("spec.yaml", NODES)

    with serve_mock(str(source)) as mock:
        mock.write_manifest(bank.folder / "mock.yaml")
        mock.write_manifest(bank.folder / "mock.yaml")
        with refused("invalid_arguments", "did not write it"):
            mock.write_manifest(source)
        with refused("invalid_arguments", "--port"), serve_mock(str(source), int(mock.origin.rpartition(":")[2])):
            pass
