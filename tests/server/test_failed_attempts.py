"""Every client here comes from one address, as they do behind a proxy."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from joserfc import jwt
from joserfc.jwk import ECKey

from tests.support.provider import reply
from tests.support.server import eventually, serving, sign_in

LIMIT = '[server]\nrate_limit = "3/minute"\n'
JUNK = {"Authorization": "Bearer junk"}


@pytest.fixture
def served(bank):
    bank.configure(LIMIT)
    with serving(bank.router) as served:
        yield served


def statuses(served, headers, times, path="/v1/whoami"):
    return [served.http.get(path, headers=headers).status_code for _ in range(times)]


@pytest.mark.parametrize("path", ["/v1/whoami", "/sparql", "/mcp"])
def test_bad_tokens_are_limited(bank, served, path):
    assert statuses(served, JUNK, 4, path) == [401, 401, 401, 429]
    assert served.http.get(path, headers=JUNK).headers["retry-after"] == "20"
    bank.clock.advance(seconds=20)
    assert statuses(served, JUNK, 2, path) == [401, 429]


def test_the_failures_of_others_lock_nobody_out(bank, served):
    known = served.headers("agent", name="known", expires_in="1 second")
    assert statuses(served, known, 1) == [200]
    assert statuses(served, JUNK, 4)[-1] == 429

    assert statuses(served, known, 1) == statuses(served, served.headers("agent", name="new"), 1) == [200]
    # A client needs a 401 to learn where tokens come from, and that its own has expired.
    assert "resource_metadata" in served.http.post("/mcp").headers["www-authenticate"]
    bank.clock.advance(seconds=1)
    assert statuses(served, known, 4) == [401, 401, 401, 429]


def test_bad_keys_are_limited_at_the_console_and_a_good_one_still_signs_in(served):
    assert [sign_in(served.http, "rk_guess").status_code for _ in range(4)] == [403, 403, 403, 429]
    assert sign_in(served.http, served.token("admin")).status_code == 303


@pytest.mark.slow
def test_a_flood_of_bad_tokens_takes_no_thread_from_a_known_caller(bank):
    release = threading.Event()
    issuer = bank.provider("issuer").answers(lambda handler: (release.wait(30), reply(status=503)(handler)))
    bank.configure(f'{LIMIT}threads = 2\noidc = {{issuer = "{issuer.origin}", audience = "router"}}')
    slow = {"Authorization": f"Bearer {jwt.encode({'alg': 'ES256'}, {}, ECKey.generate_key('P-256'))}"}
    with serving(bank.router) as served, ThreadPoolExecutor(4) as pool:
        staff = served.headers("admin")
        assert statuses(served, staff, 1, "/metrics") + statuses(served, JUNK, 3) == [200, 401, 401, 401]
        flood = [pool.submit(statuses, served, slow, 1) for _ in range(4)]
        try:
            eventually(lambda: issuer.requests)
            assert served.http.get("/metrics", headers=staff).status_code == 200
            assert not any(one.done() for one in flood)
        finally:
            release.set()
