"""The console's pages and forms on PostgreSQL."""

import html
import json
import re
from contextlib import suppress

import pytest

from router import Caller, RouterError
from tests.support.bank import EVERYONE, PAY, PRICE_TICK, QUOTE, spec
from tests.support.provider import hang_up, reply
from tests.support.server import serving, signed_in

ATTENDED = '@id("ask-first") forbid (principal, action == Action::"call_unattended", resource in Api::"wire");'
TERMS = {"operations": {"quote": {"provides": PRICE_TICK}}, "cost_per_request": "0.25 USD", "rate_limits": "9/minute"}
PAGES = {
    *("catalog", "catalog/api", "catalog/operation", "catalog/capability", "try", "onboard", "sync", "sparql"),
    "sync/ID",
    *("review", "review/calls", "review/changes", "audit", "audit/call", "audit/run", "audit/unsettled"),
}


@pytest.fixture
def staff(bank):
    """Over a priced call, a lost reply, a call that waits and a change that waits."""
    bank.prod(EVERYONE, ATTENDED, quotes=(QUOTE, TERMS), payments=PAY | QUOTE, wire=PAY)
    bank.provider("quotes").answers(reply({"c": 1, "t": 1930000000}))
    bank.provider("payments").answers(hang_up)
    tools = bank.router.toolbox(Caller(agent="advisor", user="u17"), run_id="run-1")
    tools.call_api("PriceTick", {"ticker": "ZZTOP"})
    for api in ("payments", "wire"):
        with suppress(RouterError):
            tools.call_api(f"{api}/pay", {"body": {"to": "Okafor"}})
    bank.source("payments", PAY, allow_http=True)
    bank.router.sync(actor="nightly")
    with serving(bank.router) as served, signed_in(served, "admin", "approver", "auditor", name="ann") as client:
        yield client


def test_every_link_leads_to_a_page(staff):
    waiting, seen = ["/console/catalog"], set()
    while waiting:
        if (address := waiting.pop()) not in seen:
            seen.add(address)
            page = staff.get(address)
            assert page.status_code == 200, address
            waiting += map(html.unescape, re.findall(r'<a [^>]*href="(/console/[^"#]+)', page.text))

    shapes = {"/".join(address.partition("?")[0].split("/")[2:4]) for address in seen}
    assert {re.sub("^sync/.+", "sync/ID", shape) for shape in shapes} >= PAGES
    assert "0.25 USD" in staff.get("/console/catalog/api?name=quotes").text
    assert "quotes/quote" in staff.get("/console/catalog?q=price&effect=read&deprecated=no").text


def test_every_form_does_its_work(bank, staff):
    router = bank.router
    [call], [change], [lost] = router.approvals.list(), router.review.list(), router.audit.unsettled()
    upload = {"spec": ("more.json", json.dumps(spec(QUOTE)))}
    for path, fields, words in (
        (f"review/calls/{call.id}/reveal", {}, "Okafor"),
        (f"review/calls/{call.id}", {"verdict": "approve"}, ">approved<"),
        (f"review/changes/{change.id}", {"verdict": "approve"}, "Published as revision"),
        (f"audit/unsettled/{lost.call_id}", {"ending": "applied", "reason": "Seen"}, "No call is waiting"),
        (f"audit/call/{lost.call_id}/reveal", {"reason": "case"}, "Okafor"),
        (f"audit/call/{lost.call_id}/replay", {}, "give the same decisions"),
        ("audit/run?id=run-1", {"reason": "case"}, "ZZTOP"),
        ("audit", {"value": "ZZTOP"}, "quotes/quote"),
        ("audit/export", {"format": "csv"}, lost.call_id),
        ("audit/verify", {}, ">verified<"),
        ("try", {"agent": "advisor", "intent": "latest price"}, "quotes/quote"),
        ("sparql", {"query": "SELECT ?api {?api a r:Api}"}, "wire"),
        ("onboard", {"files": upload, "name": "more"}, "name: more"),
    ):
        page = staff.submit(f"/console/{path}", **fields)
        assert (page.status_code, words in page.text) == (200, True), path


def test_text_that_postgresql_cannot_hold_is_the_visitors_mistake(staff):
    paths = (
        *(f"catalog?{name}=" for name in ("q", "api", "domain", "delivers", "supports")),
        *(f"audit?{name}=" for name in ("agent", "user", "api", "kind", "outcome", "before")),
        *("catalog/api?name=", "catalog/operation?id=", "catalog/capability?name=", "review/calls/"),
        *("review/changes/", "audit/call/", "audit/run?id=", "audit/run?id=run-1&after="),
    )
    assert [path for path in paths if staff.get(f"/console/{path}a%00b").is_server_error] == []


def test_signing_out_holds_on_another_replica(bank, staff):
    with serving(bank.open()) as other:
        other.http.headers["Cookie"] = f"router_session={staff.cookies['router_session']}"
        assert other.http.get("/console/sync").status_code == 200
        staff.submit("/console/sign-out")
        assert other.http.get("/console/sync").status_code == 303
