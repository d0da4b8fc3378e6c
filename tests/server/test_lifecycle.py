"""An API's life in prod, with every step taken over HTTP."""

import json

import pytest

from router import Router
from tests.support.bank import EVERYONE, PAY, QUOTE, refused, spec
from tests.support.provider import hang_up, reply
from tests.support.server import serving

ATTENDED = '@id("attended") forbid (principal, action == Action::"call_unattended", resource);'


class Desk:
    def __init__(self, served):
        self.http = served.http
        self.url = served.url
        self.token = served.token("agent")
        self.keys = {role: served.headers(role) for role in ("admin", "approver", "auditor")}

    def post(self, role, path, **body):
        response = self.http.post(f"/v1{path}", json=body, headers=self.keys[role])
        assert response.is_success, response.text
        return response.json() if response.content else None

    def items(self, role, path):
        return self.http.get(f"/v1{path}", headers=self.keys[role]).json()["items"]

    def approve(self, report):
        self.post("approver", f"/proposals/{report['proposal']}/approve")

    def served_paths(self):
        return {one["path"] for one in self.items("admin", "/catalog/operations")}


@pytest.mark.slow
def test_an_api_is_onboarded_synced_rolled_back_and_retired(bank):
    host = bank.provider("specs").answers(reply(spec(QUOTE | PAY)))
    bank.prod(EVERYONE, settings=f'[server]\nallowed_spec_urls = ["{host.origin}"]')
    manifest = json.dumps({"name": "core", "server": bank.provider("core").origin, "allow_http": True})
    with serving(bank.router) as served:
        desk = Desk(served)
        first = desk.post("admin", "/submissions", manifest=manifest, url=f"{host.origin}/core.json")
        desk.post("approver", f"/proposals/{first['proposal']}/reject", reason="No owner")
        assert desk.served_paths() == set()
        desk.approve(desk.post("admin", "/submissions", manifest=manifest, url=f"{host.origin}/core.json"))
        assert desk.served_paths() == {"/quote", "/payments"}

        host.answers(reply(spec(QUOTE)))
        desk.post("admin", "/syncs")
        assert len(desk.items("admin", "/syncs")) == 1
        assert desk.served_paths() == {"/quote", "/payments"}
        (breaking,) = desk.items("approver", "/proposals")
        desk.approve({"proposal": breaking["id"]})
        assert desk.served_paths() == {"/quote"}

        desk.approve(desk.post("admin", "/rollbacks", api="core"))
        assert desk.served_paths() == {"/quote", "/payments"}
        desk.approve(desk.post("admin", "/apis/core/retire"))
        assert desk.served_paths() == set()


@pytest.fixture
def desk(bank):
    bank.prod(EVERYONE, ATTENDED, payments=PAY)
    with serving(bank.router) as served:
        yield Desk(served)


def held(tools, amount):
    with refused("approval_required") as caught:
        tools.call_api("payments/pay", {"body": {"amount": amount}})
    return caught.value.approval_id


def test_payments_are_rejected_approved_and_reconciled(bank, desk):
    provider = bank.provider("payments").answers(reply({"id": "p1"}), hang_up)
    with Router.connect(desk.url, desk.token) as remote:
        tools = remote.toolbox()
        rejected, paid, lost = (held(tools, amount) for amount in (1, 2, 3))
        desk.post("approver", f"/approvals/{rejected}/reject", reason="Unknown payee")
        with refused("denied"):
            tools.resume(rejected)
        assert desk.post("approver", f"/approvals/{paid}/approve")["decided_by"] == "the-approver"
        assert tools.resume(paid).data == {"id": "p1"}
        desk.post("approver", f"/approvals/{lost}/approve")
        with refused("outcome_unknown"):
            tools.resume(lost)
    assert [one.json["amount"] for one in provider.requests] == [2, 3]

    (unsettled,) = desk.items("auditor", "/audit/unsettled")
    desk.post("admin", f"/audit/calls/{unsettled['call_id']}/reconcile", applied=True, reason="On the statement")
    assert desk.items("auditor", "/audit/unsettled") == []
    assert desk.post("auditor", "/audit/verify")["ok"]


def test_the_terminal_tells_the_requester_from_the_approver(bank, cli):
    bank.prod(EVERYONE, ATTENDED, payments=PAY)
    said = cli("approvals", "approve", held(bank.tools, 1), "--actor", "sam", "--reason", "Invoice seen")[1]
    assert "requested by advisor" in said
    assert "Decided by sam: Invoice seen" in said
