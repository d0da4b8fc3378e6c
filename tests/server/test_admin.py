import json
import re

import pytest

from router import Router
from tests.support.bank import EVERYONE, PAY, QUOTE, Bank, refused, spec
from tests.support.server import serving


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    bank = Bank(tmp_path_factory.mktemp("admin"))
    bank.prod(EVERYONE, quotes=QUOTE, payments=PAY)
    bank.tools.call_api("quotes/quote", {"symbol": "ACME"})
    with serving(bank.router) as served:
        served.http.headers.update(served.headers("admin", "approver", "auditor", name="ann"))
        yield served
    bank.close()


def test_a_submission_needs_a_second_person(served):
    http = served.http
    proposal = http.post("/v1/submissions", json={"spec": json.dumps(spec(QUOTE)), "name": "more"}).json()["proposal"]
    assert http.get(f"/v1/proposals/{proposal}").json()["proposed_by"] == "ann"
    assert http.post(f"/v1/proposals/{proposal}/approve").status_code == 403
    assert http.post(f"/v1/proposals/{proposal}/approve", headers=served.headers("approver")).status_code == 200
    assert http.get("/v1/apis", params={"limit": 2}).json()["next_offset"] == 2
    last = http.get("/v1/apis", params={"limit": 2, "offset": 2}).json()
    assert (len(last["items"]), last["next_offset"]) == (1, None)


def test_a_suspension_is_made_and_lifted(served):
    what = {"kind": "operation", "name": "payments/pay"}
    assert served.http.post("/v1/suspensions", json=what | {"reason": "fraud"}).status_code == 204
    assert served.http.get("/v1/suspensions").json()["items"][0]["name"] == "payments/pay"
    assert [served.http.delete("/v1/suspensions", params=what).status_code for _ in range(2)] == [204, 404]


def test_an_auditor_follows_a_call(served):
    http = served.http
    first = http.get("/v1/audit/records", params={"limit": 1}).json()
    second = http.get("/v1/audit/records", params={"limit": 1, "cursor": first["next_cursor"]}).json()
    assert second["items"] == http.get("/v1/audit/records").json()["items"][1:2]
    record = http.post("/v1/audit/search", json={"value": "ACME"}).json()["items"][0]
    assert "ACME" in http.post("/v1/audit/reveal", json={"records": [record["id"]], "reason": "case 1"}).text
    call = f"/v1/audit/calls/{record['call_id']}"
    assert "ACME" not in http.get(call).raise_for_status().text
    assert http.post(f"{call}/replay").status_code == 200
    assert http.get("/v1/audit/reports/callers").json()["items"][0]["agent"] == "advisor"
    assert http.post("/v1/audit/verify", json={"checkpoint": http.post("/v1/audit/checkpoint").json()}).json()["ok"]


@pytest.mark.parametrize("odd", ["\0", "9" * 30, "reach", "0001-01-01T00:00+23:00"])
def test_odd_input_is_never_a_server_error(served, odd):
    document = served.http.get("/openapi.json").json()
    for path, methods in document["paths"].items():
        for method, route in methods.items():
            if not {"catalog", "oversight", "audit"} & set(route.get("tags", ())):
                continue
            url = re.sub(r"\{\w+\}", odd.replace("\0", "%00"), path)
            named = re.search(r"schemas/(\w+)", json.dumps(route.get("requestBody")))
            body = named and dict.fromkeys(document["components"]["schemas"][named[1]]["properties"], odd)
            for query in [{}, *({one["name"]: odd} for one in route.get("parameters", ()) if one["in"] == "query")]:
                assert served.http.request(method, url, params=query, json=body).status_code < 500, (url, query)


def test_a_body_that_is_not_declared_as_json_is_told_so(served):
    assert "Content-Type" in served.http.post("/v1/rollbacks", content='{"api": "quotes"}').json()["hint"]


def test_connecting_to_a_route_and_not_the_server_is_explained(served):
    with Router.connect(f"{served.url}/v1", served.token("agent")) as remote, refused("not_found", "without /v1"):
        remote.toolbox().find("price")


@pytest.mark.parametrize(("name", "role", "words"), [("", "agent", "key's name"), ("ann", "boss", "'boss'")])
def test_a_bad_key_names_its_fault(served, name, role, words):
    with refused("invalid_arguments", words):
        served.router.keys.create(name, roles=[role], actor="operator")
