import json
import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from router.server.running import first_key
from tests.support.bank import QUOTE, refused
from tests.support.keys import pem
from tests.support.provider import reply
from tests.support.server import eventually, serving

pytestmark = pytest.mark.slow

CALL = {"name": "quotes/quote", "arguments": {"symbol": "PRIVATE"}}


def held(*providers):
    release = threading.Event()
    for provider in providers:
        provider.answers(lambda handler: (release.wait(30), reply({"c": 1})(handler)))
    return release


def test_sigterm_drains_records_and_seals(bank):
    provider = bank.add("quotes", QUOTE)
    release = held(provider)
    bank.restart()
    command = [sys.executable, "-m", "router", "--home", bank.home, "serve", "--port", "0"]
    environment = os.environ | {"OTEL_TRACES_EXPORTER": "console"}
    with subprocess.Popen(command, stdout=-1, stderr=-1, text=True, env=environment) as process:
        try:
            url, token = (process.stdout.readline().split()[-1] for _ in range(2))
            headers = {"Authorization": f"Bearer {token}"}
            with httpx.Client(base_url=url, headers=headers, timeout=30) as http, ThreadPoolExecutor() as pool:
                eventually(lambda: http.get("/readyz").status_code == 200)
                call = pool.submit(http.post, "/v1/call?note=PRIVATE", json=CALL)
                eventually(lambda: provider.requests or call.done())
                process.terminate()
                eventually(lambda: http.get("/readyz").status_code == 503)
                assert http.get("/healthz").status_code == 200
                assert http.post("/v1/call", json=CALL).json()["code"] == "draining"
                release.set()
                assert call.result().status_code == 200
            spans, log = process.communicate(timeout=30)
        finally:
            process.kill()
    assert url.startswith("http://127.0.0.1:") and process.returncode == 0
    [outcome] = bank.records(kind="outcome")
    assert outcome.outcome == "ok" and outcome.trace_id in provider.requests[0].headers["traceparent"]
    assert {"route": "/v1/call", "status": 200, "trace_id": outcome.trace_id}.items() <= json.loads(
        log.splitlines()[-1]
    ).items()
    assert "POST /v1/call" in spans and "GET quotes/quote" in spans
    assert not any(secret in spans + log for secret in (token, "PRIVATE"))
    report = bank.router.audit.verify()
    assert report.ok and not report.unsealed


@pytest.mark.parametrize(
    ("settings", "waits"), [("", []), ('environment = "prod"', [5]), ("server.grace_s = 30", [30])]
)
def test_a_stop_fails_readiness_first_and_serves_on_while_the_balancer_notices(bank, settings, waits):
    seen = []

    def meanwhile(seconds):
        answer = http.get("/v1/whoami", headers=headers)
        seen.append((seconds, http.get("/readyz").status_code, answer.status_code, answer.headers.get("connection")))

    bank.configure(settings)
    with httpx.Client(trust_env=False) as http, serving(bank.router) as served:
        http.base_url, headers, bank.clock.sleep = served.url, served.headers("agent"), meanwhile
        eventually(lambda: http.get("/readyz").status_code == 200)
    assert seen == [(seconds, 503, 200, "close") for seconds in waits]


def test_probes_answer_while_every_thread_waits_for_a_provider(bank):
    bank.configure("[server]\nthreads = 44")
    # More calls than the framework's own 40 threads, to two providers since each gets 32 connections.
    one, two = bank.add("one", QUOTE), bank.add("two", QUOTE)
    release, bodies = held(one, two), [CALL | {"name": f"{api}/quote"} for api in ("one", "two")] * 22
    with serving(bank.router) as served, ThreadPoolExecutor(44) as pool:
        headers = served.headers("agent")
        calls = [pool.submit(served.http.post, "/v1/call", json=body, headers=headers) for body in bodies]
        try:
            eventually(lambda: len(one.requests + two.requests) == 44)
            assert [served.http.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]
        finally:
            release.set()
        assert {call.result().status_code for call in calls} == {200}


def test_mcp_calls_have_as_many_threads_as_rest(bank):
    # More calls than the 32 threads that an event loop has at most.
    one, two = bank.add("one", QUOTE), bank.add("two", QUOTE)
    release = held(one, two)
    with serving(bank.router) as served, ThreadPoolExecutor(34) as pool:
        headers = served.headers("agent") | {"Accept": "application/json, text/event-stream"}

        def call(api):
            params = {"name": "call_api", "arguments": CALL | {"name": f"{api}/quote"}}
            message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
            return served.http.post("/mcp", json=message, headers=headers).json()["result"]["isError"]

        failed = pool.map(call, ["one", "two"] * 17)
        try:
            eventually(lambda: len(one.requests + two.requests) == 34)
            assert bank.records(kind="outcome") == []
        finally:
            release.set()
        assert not any(failed)


def test_only_the_first_start_in_dev_makes_a_key(bank):
    assert len(bank.router.keys.verify(first_key(bank.router)).roles) == 4
    assert first_key(bank.router) is None


def test_prod_makes_no_key(bank):
    bank.prod()
    assert first_key(bank.router) is None


def test_a_busy_port_is_explained(bank):
    with (
        socket.create_server(("127.0.0.1", 0)) as busy,
        refused("invalid_settings", "in use", "--port"),
        serving(bank.router, port=busy.getsockname()[1]),
    ):
        pass


def test_the_missing_extra_is_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    status, _, error = cli("serve")
    assert status == 1 and "kg-api-router[server]" in error


@pytest.mark.parametrize("option", ["certificate", "key"])
def test_bad_tls_files_are_explained(bank, option):
    with refused("invalid_settings", "--tls-key"), serving(bank.router, **{option: bank.write("bad.pem", "no")}):
        pass


def test_https(bank):
    key, name, now = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=x"), datetime.now(UTC)
    made = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(1)).sign(key, hashes.SHA256())
    certificate = bank.write("chain.pem", made.public_bytes(serialization.Encoding.PEM))
    with serving(bank.router, certificate=certificate, key=bank.write("key.pem", pem(key))) as served:
        assert served.url.startswith("https://") and served.http.get("/healthz").status_code == 200
