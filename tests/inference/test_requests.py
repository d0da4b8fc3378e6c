"""Request ids, versions, idempotency keys and credentials that the router sets by itself."""

import pytest

from tests.support.bank import PRICE_TICK, operation, parameter, spec


def header(name, required=True, description="", **schema):
    return {"name": name, "in": "header", "required": required, "description": description, "schema": schema}


def test_a_call_carries_its_request_id_and_version(bank):
    paths = {"/a": {"get": operation("a", header("x-fapi-interaction-id"), header("x-v"), **{"x-version": "3"})}}
    provider = bank.add("x", paths, infer=True)

    bank.tools.call_api("x/a", {})

    [sent] = provider.requests
    assert (len(sent.headers["x-fapi-interaction-id"]), sent.headers["x-v"]) == (36, "3")


@pytest.mark.parametrize(
    "declared",
    [
        header("Original-Request-Id"),
        header("X-Request-Id", type="integer"),
        header("X-Request-Id", maxLength=20),
        header("X-Request-Id", pattern="^[0-9a-f]{32}$"),
        header("Client-Version", default="1"),
        header("Api-Version"),
        header("Tenant-Id"),
    ],
)
def test_a_header_that_is_in_doubt_is_left_to_the_caller(bank, declared):
    bank.add("x", {"/a": {"get": operation("a", declared)}}, infer=True)

    assert "bind" not in bank.router.manifest("x")


def test_only_a_write_that_declares_a_key_gets_one_and_it_is_not_bound(bank):
    keyed = operation("pay", header("Acme-Request-Id", description="Makes the call idempotent."), body=True)
    bank.add("x", {"/pay": {"post": keyed}, "/note": {"post": operation("note", body=True)}}, infer=True)

    manifest = bank.router.manifest("x")

    assert manifest["operations"] == {"POST /pay": {"idempotency_header": "Acme-Request-Id"}}
    assert manifest.keys().isdisjoint({"bind", "idempotency_header"})


def test_what_is_written_wins(bank):
    paths = {f"/{name}": {"get": operation(name, header("X-Request-Id"))} for name in "abcd"}
    mapping = PRICE_TICK["PriceTick"] | {"arguments": {"X-Request-Id": "{ticker}"}}
    written = {
        "a": {"bind": {"header.x-request-id": "mine"}},
        "b": {"not_inferred": ["bind"]},
        "c": {"provides": {"PriceTick": mapping}},
    }
    bank.add("x", paths, infer=True, operations=written)

    bound = [entry.get("bind") for entry in bank.router.manifest("x")["operations"].values()]

    assert bound == [{"header.x-request-id": "mine"}, None, None, {"X-Request-Id": "{uuid}"}]


def test_one_credential_meets_openid_and_oauth2_together(bank, monkeypatch):
    monkeypatch.setenv("TOKEN", "a-long-token")
    schemes = {"id": {"type": "openIdConnect", "openIdConnectUrl": "/id"}, "oauth": {"type": "oauth2", "flows": {}}}
    paths = {"/a": {"get": operation("a")}}
    document = spec(paths, security=[{"id": [], "oauth": []}], components={"securitySchemes": schemes})
    provider = bank.add("x", document, credential="env:TOKEN")

    bank.tools.call_api("x/a", {})

    assert provider.requests[0].headers["Authorization"] == "Bearer a-long-token"


@pytest.mark.parametrize(
    ("declared", "name", "value"),
    [
        (operation("a", parameter("X-Api-Key", "header", required=True)), "X-Api-Key", "a-long-token"),
        (operation("a", **{"x-scopes": ["accounts:read"]}), "Authorization", "Bearer a-long-token"),
    ],
)
def test_a_credential_finds_its_place_in_a_spec_without_schemes(bank, monkeypatch, declared, name, value):
    monkeypatch.setenv("TOKEN", "a-long-token")
    provider = bank.add("x", {"/a": {"get": declared}}, credential="env:TOKEN", infer=True)

    bank.tools.call_api("x/a", {})

    assert provider.requests[0].headers[name] == value
