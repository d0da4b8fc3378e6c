import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import pytest

from router.server.running import listeners
from tests.support.bank import QUOTE, refused
from tests.support.provider import reply
from tests.support.server import eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It finds the workers in /proc.")
CALL = {"name": "quotes/quote", "arguments": {"symbol": "ACME"}}


@contextmanager
def two_workers(bank, *options):
    command = [sys.executable, "-m", "router", "--home", bank.home, "serve", "--port", "0", "--workers", "2", *options]
    with subprocess.Popen(command, stdout=-1, stderr=-1, text=True, start_new_session=True) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def client_of(process):
    """Each request has a new connection, so the requests spread over the workers."""
    url, token = (process.stdout.readline().split()[-1] for _ in range(2))
    headers = {"Authorization": f"Bearer {token}", "Connection": "close"}
    return httpx.Client(base_url=url, headers=headers, timeout=120, trust_env=False)


def workers_of(process):
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    return [int(pid) for pid in children if b"spawn_main" in Path(f"/proc/{pid}/cmdline").read_bytes()]


@pytest.mark.slow
def test_workers_share_limits_and_metrics_outlive_a_kill_and_drain_together(bank):
    provider = bank.add("quotes", QUOTE, rate_limits=["30/day"])
    slow, release = bank.add("slow", QUOTE), threading.Event()
    slow.answers(lambda handler: (release.wait(60), reply({"c": 1})(handler)))
    bank.restart()
    with two_workers(bank) as process, client_of(process) as http, ThreadPoolExecutor(12) as pool:
        statuses = list(pool.map(lambda _: http.post("/v1/call", json=CALL).status_code, range(40)))
        assert sorted(statuses) == [200] * 30 + [429] * 10 and len(provider.requests) == 30

        first, _ = workers_of(process)
        os.kill(first, signal.SIGKILL)
        eventually(lambda: not Path(f"/proc/{first}").exists())
        for _ in range(12):
            assert 'router_calls_total{api="quotes",outcome="ok"} 30.0' in http.get("/metrics").text
        assert len(workers_of(process)) == 2

        calls = [pool.submit(http.post, "/v1/call", json=CALL | {"name": "slow/quote"}) for _ in range(12)]
        eventually(lambda: len(slow.requests) == 12)
        assert "router_requests_in_flight 13.0" in http.get("/metrics").text
        # As a terminal does for Ctrl-C.
        os.killpg(process.pid, signal.SIGINT)
        eventually(lambda: http.get("/readyz").status_code == 503)
        release.set()
        assert [call.result().status_code for call in calls] == [200] * 12
        _, log = process.communicate(timeout=60)
    assert process.returncode == 0 and log.count("is replaced") == 1 and "Traceback" not in log
    assert len(bank.records(kind="outcome")) == 42
    report = bank.router.audit.verify()
    assert report.ok and not report.unsealed


@pytest.mark.slow
def test_workers_do_not_outlive_their_supervisor(bank):
    with two_workers(bank) as process, client_of(process) as http:
        process.kill()
        # The workers hold these pipes until they end.
        process.communicate(timeout=60)
        with pytest.raises(httpx.ConnectError):
            http.get("/healthz")


@pytest.mark.slow
def test_a_worker_that_cannot_start_says_why(bank):
    with two_workers(bank, "--tls-certificate", bank.write("bad.pem", "no")) as process:
        output, log = process.communicate(timeout=120)
    assert (process.returncode, output) == (1, "") and "PEM files" in log and "Traceback" not in log


def test_a_second_server_cannot_join_the_port():
    with ExitStack() as stack:
        [port] = {stack.enter_context(one).getsockname()[1] for one in listeners("127.0.0.1", 0, 2)}
        with refused("invalid_settings", "in use"):
            listeners("127.0.0.1", port, 2)
