import pytest

from tests.support.bank import Bank
from tests.support.server import serving

SETTINGS = """[server]
public_url = "https://router.bank.example"
allowed_hosts = ["Inner.example"]
allowed_origins = ["https://desk.example"]
max_request_bytes = 1000
rate_limit = "3/minute"
"""


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    bank = Bank(tmp_path_factory.mktemp("guards"))
    bank.configure(SETTINGS)
    with serving(bank.router) as served:
        yield served
    bank.close()


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 401),
        ({"Host": "[::1]:1"}, 401),
        ({"Host": "router.bank.example"}, 401),
        ({"Host": "inner.example:8000"}, 401),
        ({"Host": "other.example"}, 421),
        ({"Host": "other.example@localhost"}, 421),
        ({"Host": "["}, 421),
        ({"Origin": "https://desk.example"}, 401),
        ({"Origin": "https://router.bank.example"}, 401),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 401),
        ({"Host": "localhost:1", "Origin": "http://localhost:2"}, 403),
        ({"Origin": "http://desk.example"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_host_and_origin_are_checked_before_the_token(served, headers, status):
    response = served.http.get("/metrics", headers=headers)
    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json")


def test_a_probe_may_use_any_host(served):
    assert served.http.get("/healthz", headers={"Host": "pod.example"}).status_code == 200


@pytest.mark.parametrize("path", ["/v1/find", "/sparql", "/mcp"])
@pytest.mark.parametrize("chunked", [False, True])
def test_a_large_body_is_refused(served, path, chunked):
    kind = "application/sparql-query" if path == "/sparql" else "application/json"
    headers = served.headers("agent", "admin", name=f"{path[1:3]}-{chunked}") | {"Content-Type": kind}
    body = b" " * 1001
    assert served.http.post(path, content=iter([body]) if chunked else body, headers=headers).status_code == 413


def test_each_caller_has_its_own_rate(served):
    one, other = served.headers("admin"), served.headers("auditor")
    answers = [served.http.get("/metrics", headers=one) for _ in range(4)]
    assert [answer.status_code for answer in answers] == [200, 200, 200, 429]
    assert answers[-1].headers["retry-after"] == "20"
    assert served.http.get("/metrics", headers=other).status_code == 200
    served.router._services.clock.advance(seconds=20)
    assert served.http.get("/metrics", headers=one).status_code == 200
