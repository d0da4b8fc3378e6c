import re
from typing import get_args

import pytest
from fastapi.routing import iter_route_contexts

from router.model.identity import Role
from router.server.app import create_app
from tests.support.server import serving

PUBLIC = {"/", "/healthz", "/readyz", "/openapi.json", "/.well-known/oauth-protected-resource/mcp"}
CONSOLE = "/console"
"""It takes sessions, not tokens. tests/console/test_frame.py walks its routes."""
CHECKED_INSIDE = {"/mcp": {"agent"}}
"""Routes that ask the access_control themselves, and so declare no role."""


def declared(dependant):
    own = getattr(dependant.call, "roles", ())
    return set(own).union(*map(declared, dependant.dependencies))


@pytest.mark.slow
def test_every_route_refuses_no_token_a_bad_one_and_each_wrong_role(bank):
    left_out = {*PUBLIC, CONSOLE}
    routes = [route for route in iter_route_contexts(create_app(bank.router).routes) if route.path not in left_out]
    assert {"/mcp", "/sparql", "/metrics", "/v1/call"} <= {route.path for route in routes}
    got, wanted = {}, {}
    with serving(bank.router) as served:
        tokens = {role: served.headers(role) for role in get_args(Role)}
        strangers = {"none": {}, "bad": {"Authorization": served.headers(*tokens)["Authorization"][:-4] + "AAAA"}}
        for route in routes:
            dependant = getattr(route, "dependant", None)
            roles = CHECKED_INSIDE.get(route.path) or (dependant and declared(dependant))
            assert roles, f"{route.path} has no role, and is not on the public list"
            for method in route.methods or ("GET", "POST", "DELETE"):
                for who, headers in (strangers | tokens).items():
                    if who not in roles:
                        response = served.http.request(method, re.sub(r"{.*?}", "1", route.path), headers=headers)
                        got[method, route.path, who] = response.status_code
                        wanted[method, route.path, who] = 401 if who in strangers else 403
    assert got == wanted
