import re
from typing import get_args

import pytest
from fastapi.routing import iter_route_contexts

from router.model.identity import Role
from router.server.app import create_app
from router.server.console import create_console
from tests.support.bank import QUOTE, Bank
from tests.support.server import form_token, serving, signed_in

PUBLIC = {"/", "/static", "/sign-in", "/sign-in/oidc", "/sign-in/callback"}
STAFF = [role for role in get_args(Role) if role != "agent"]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    bank = Bank(tmp_path_factory.mktemp("frame"))
    bank.add("quotes", QUOTE)
    bank.router.sync()
    bank.write("apis/quotes/spec.json", "{}")
    bank.router.sync(actor="nightly")
    with serving(bank.router) as served:
        yield served
    bank.close()


def declared(dependant):
    return set(getattr(dependant.call, "roles", ())).union(*map(declared, dependant.dependencies))


@pytest.fixture(scope="module")
def routes(served):
    found = [
        (method, "/console" + re.sub(r"{.*?}", "1", route.path), declared(route.dependant))
        for route in iter_route_contexts(create_console(create_app(served.router)).routes)
        if route.path not in PUBLIC
        for method in route.methods
    ]
    assert ("POST", "/console/review/calls/1", {"approver"}) in found
    assert [path for _, path, roles in found if not roles] == []
    return found


@pytest.mark.slow
def test_every_route_sends_a_stranger_to_sign_in_even_with_a_bearer_token(served, routes):
    for headers in ({}, {"Cookie": "router_session=AAAA"}, served.headers(*STAFF)):
        for method, path, _ in routes:
            response = served.http.request(method, path, headers=headers)
            assert response.status_code == 303, (method, path)
            assert response.headers["location"].startswith("/console/sign-in")


@pytest.mark.parametrize("role", STAFF)
def test_every_route_refuses_each_wrong_role(served, routes, role):
    with signed_in(served, role) as client:
        fields = {"csrf": form_token(client.get("/console/sync"))}
        for method, path, roles in routes:
            if role not in roles:
                response = client.request(method, path, data=fields if method == "POST" else None)
                assert (response.status_code, "needs the role" in response.text) == (403, True), (method, path)


@pytest.mark.slow
def test_every_form_needs_its_own_sessions_token(served, routes):
    with signed_in(served, *STAFF) as client, signed_in(served, *STAFF) as other:
        for fields in ({}, {"csrf": "é"}, {"csrf": form_token(other.get("/console/sync"))}):
            for path in [path for method, path, _ in routes if method == "POST"]:
                response = client.post(path, data=fields)
                assert (response.status_code, "out of date" in response.text) == (403, True), path


def test_a_form_from_another_origin_is_refused_even_with_the_token(served):
    with signed_in(served, "admin") as client:
        client.headers["Origin"], csrf = "https://elsewhere.example", form_token(client.get("/console/sync"))
        assert client.post("/console/sign-out", data={"csrf": csrf}).status_code == 403


@pytest.mark.parametrize(
    ("path", "status"), [("sync", 200), ("nothing", 404), ("sync?offset=x", 400), ("static/console.css", 200)]
)
def test_every_answer_has_the_headers(served, path, status):
    with signed_in(served, "auditor") as client:
        response = client.get(f"/console/{path}")
    policy = response.headers["content-security-policy"]
    assert response.status_code == status
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert response.headers["x-content-type-options"] == "nosniff"
    assert response.headers["cache-control"] == ("no-cache" if "static" in path else "no-store")


def test_the_menu_offers_only_what_the_role_opens(served):
    with signed_in(served, "auditor") as client:
        page = client.get("/console/sync").text
    assert 'href="/console/audit"' in page and 'href="/console/onboard"' not in page


def test_the_sync_page_tells_what_failed_and_who_ran_it(served):
    with signed_in(served, "auditor") as client:
        page = client.get("/console/sync").text
    assert page.index("by nightly") < page.index("quotes") < page.index("Nothing had changed")
