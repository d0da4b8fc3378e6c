"""A router that is opened and used in gunicorn's master, and then serves from its forked workers."""

import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.bank import PAY
from tests.support.provider import reply

APP = """
import atexit, json, os
from router import Caller, Router

router = Router.open("home")
atexit.register(router.close)
tools = router.toolbox(Caller(agent="advisor"))

def serve(customer):
    operation = tools.find("make a payment").candidates[0].operation.id
    paid = tools.call_api(operation, {"body": {"customer": customer}}).data
    return {"paid": paid["customer"], "graph": router.sparql("ASK { ?s ?p ?o }").rows[0]["answer"], "pid": os.getpid()}

serve("master")

def app(environ, start_response):
    body = json.dumps(serve(environ["QUERY_STRING"])).encode()
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return [body]
"""


@pytest.mark.slow
@pytest.mark.parametrize("threads", [1, 4])
def test_preloaded_workers_pay_once_for_the_right_customer_on_the_record(bank, threads):
    provider = bank.add("bank", PAY).answers(lambda handler: reply(handler.received.body)(handler))
    bank.restart()
    bank.write("app.py", APP)
    customers, log = [f"customer-{number}" for number in range(120)], bank.folder / "gunicorn.log"

    with socket.create_server(("127.0.0.1", 0)) as listener, log.open("wb") as output:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        command = [sys.executable, "-m", "gunicorn", "--preload", "--no-control-socket", "--workers=3"]
        command += [f"--threads={threads}", f"--bind=fd://{listener.fileno()}"]
        # Workers with one thread are also replaced as they go, so that some exit and others are forked late.
        command += ["--max-requests=25"] if threads == 1 else []
        with subprocess.Popen(
            [*command, "app:app"], cwd=bank.folder, pass_fds=[listener.fileno()], stderr=output
        ) as master:
            try:
                with (
                    httpx.Client(trust_env=False, timeout=60, headers={"Connection": "close"}) as client,
                    ThreadPoolExecutor(8) as pool,
                ):
                    answers = list(pool.map(lambda name: client.get(f"{url}?{name}").json(), customers))
            finally:
                master.terminate()

    assert [(answer["paid"], answer["graph"]) for answer in answers] == [(name, True) for name in customers]
    assert len({answer["pid"] for answer in answers} - {master.pid}) > 1
    assert sorted(request.json["customer"] for request in provider.requests) == sorted([*customers, "master"])
    assert len(bank.records(kind="intent")) == len(bank.records(kind="outcome")) == 121
    verification = bank.router.audit.verify()
    assert (verification.ok, verification.unsealed, master.returncode) == (True, 0, 0)
    assert [line for line in log.read_text().splitlines() if "[INFO]" not in line] == []
