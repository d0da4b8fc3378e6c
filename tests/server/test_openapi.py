"""The server's own OpenAPI document tells the truth."""

import json

import jsonschema_rs
import pytest

from tests.support.bank import QUOTE, spec
from tests.support.server import serving


def answers(document):
    return {
        (method.upper(), path): route["responses"]["200"]["content"]["application/json"]["schema"]
        for path, methods in document["paths"].items()
        for method, route in methods.items()
        if path.startswith("/v1") and "200" in route["responses"]
    }


@pytest.mark.slow
def test_every_answer_has_a_schema(bank):
    with serving(bank.router) as served:
        schemas = answers(served.http.get("/openapi.json").json())
    assert len(schemas) > 40
    assert [route for route, schema in schemas.items() if not schema] == []


@pytest.mark.slow
def test_answers_to_staff_fit_their_schemas(bank):
    bank.add("quotes", QUOTE, cost_per_request="0.01 USD")
    call = bank.tools.call_api("quotes/quote", {"symbol": "ACME"}).audit_id
    upload, why = {"spec": json.dumps(spec(QUOTE)), "name": "more"}, {"reason": "case 1"}
    requests = [
        ("POST", "/v1/submissions/check", upload),
        ("POST", "/v1/submissions/check", {"manifest": "name: ["}),
        ("POST", "/v1/submissions/draft", upload),
        ("POST", "/v1/submissions", upload),
        ("POST", "/v1/syncs", None),
        ("POST", "/v1/audit/reveal", why | {"records": [one.id for one in bank.records(call_id=call)]}),
        ("GET", "/v1/audit/calls/{id}", None),
        ("POST", "/v1/audit/calls/{id}/reveal", why),
        ("POST", "/v1/audit/calls/{id}/replay", None),
        ("POST", "/v1/audit/checkpoint", None),
        ("POST", "/v1/audit/verify", None),
        *(("GET", f"/v1/{name}", None) for name in ("apis", "catalog/operations", "revisions", "audit/records")),
    ]
    with serving(bank.router) as served:
        document, headers = served.http.get("/openapi.json").json(), served.headers("admin", "auditor")
        for method, path, body in requests:
            answer = served.http.request(method, path.format(id=call), json=body, headers=headers).raise_for_status()
            schema = answers(document)[method, path]
            assert schema, path
            jsonschema_rs.validate(schema | {"components": document["components"]}, answer.json())
