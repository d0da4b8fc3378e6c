"""`router mcp --url` carries a client's messages to a served router."""

import asyncio
import io
import json
import sys
import threading

import pytest

from router.cli import main
from tests.support.mcp_client import User, guides_examples, over_stdio
from tests.support.provider import hang_up, reply

AMOUNT = "12345678901234567.10"
PAYMENT = (
    '{"jsonrpc": "2.0", "id": "pay", "method": "tools/call", "params": {"name": "call_api", '
    f'"arguments": {{"name": "payments/pay", "arguments": {{"body": {{"amount": {AMOUNT}}}}}}}}}}}'
)
QUOTING = {"name": "prices/quote", "arguments": {"symbol": "ACME"}}


def request(request_id, method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params})


def hello(**capabilities):
    client = {"name": "test", "version": "1"}
    return request("hello", "initialize", protocolVersion="2025-11-25", capabilities=capabilities, clientInfo=client)


def told(answer):
    return json.loads(answer["result"]["content"][0]["text"])


class Pipes(io.RawIOBase):
    """Both standard streams of the command, played by a generator that yields lines and reads what was written."""

    def __init__(self, script):
        self.buffer, self.lines, self.written = self, script(self), []
        self._arrived = threading.Semaphore(0)
        self._read = 0

    def __iter__(self):
        return (f"{line}\n".encode() for line in self.lines)

    def write(self, line):
        self.written.append(json.loads(line))
        assert line.index(b"\n") == len(line) - 1
        self._arrived.release()

    def next(self):
        assert self._arrived.acquire(timeout=30)
        self._read += 1
        return self.written[self._read - 1]


@pytest.fixture
def talk(monkeypatch, tmp_path):
    """Run the command in an empty folder, with a script or these lines. Returns its answers, or its exit status."""

    def run(url, key, *lines, script=None, options=()):
        pipes = Pipes(script or (lambda _: lines))
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as ended:
            patch.chdir(tmp_path)
            patch.setenv("ROUTER_API_KEY", key)
            patch.setattr(sys, "argv", ["router", "mcp", "--url", url, *options])
            patch.setattr(sys, "stdin", pipes)
            patch.setattr(sys, "stdout", pipes)
            main()
        assert not list(tmp_path.iterdir())
        return ended.value.code or pipes.written

    return run


@pytest.mark.slow
@pytest.mark.parametrize(("mode", "protocol"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_the_sdks_client_calls_in_one_run_and_its_user_confirms_each_write(shared, served, mode, protocol):
    shared.provider("prices").answers(reply({"c": 187.5}))
    payments, user = shared.provider("payments").answers(reply()), User("accept", "accept", "decline")
    payments.requests.clear()
    code = "for amount in (11, 12, 13):\n    call_api('payments/pay', {'body': {'amount': amount}})"

    async def use():
        async with over_stdio(mode, user, url=served.url, key=served.token("agent", name="desktop")) as client:
            assert client.protocol_version == protocol
            assert "call_api" in {tool.name for tool in (await client.list_tools()).tools}
            quotes = await asyncio.gather(*(client.call_tool("call_api", QUOTING) for _ in range(2)))
            ran = await client.call_tool("run_code", {"code": code, "idempotency_key": mode})
            return [json.loads(result.content[0].text) for result in (ran, *quotes)]

    ran, *quotes = asyncio.run(use())

    assert [quote["data"] for quote in quotes] == [{"c": 187.5}] * 2
    calls = {quote["audit_id"] for quote in quotes}
    [run] = {record.run_id for record in shared.records(agent="desktop") if record.call_id in calls}
    assert run.startswith("mcp-") and ran["run_id"] == run
    assert "did not confirm" in ran["message"]
    assert [one.json["amount"] for one in payments.requests] == [11, 12]
    assert len(user.shown) == 3 and "13" in user.shown[2]


def test_the_guides_program_finds_the_payment_without_the_bridge(served, capsys):
    exec(guides_examples("python", served.url, served.token("agent"))[0], {})

    assert "payments/pay" in capsys.readouterr().out


def test_amounts_keep_their_digits_both_ways(shared, served, talk):
    payments = shared.provider("payments").answers(reply(f'{{"paid": {AMOUNT}}}'))

    [answer] = talk(f"{served.url}/mcp/", served.token("agent"), PAYMENT)

    assert AMOUNT in answer["result"]["content"][0]["text"]
    assert AMOUNT.encode() in payments.requests[-1].body


def test_each_process_is_another_run(bank, talk):
    server = bank.provider("router").answers(reply('{"jsonrpc": "2.0",\r\n"id": "pay", "result": {}}'))

    for _ in range(2):
        assert talk(server.origin, "key", PAYMENT) == [{"jsonrpc": "2.0", "id": "pay", "result": {}}]

    assert len({one.headers["Router-Run-Id"] for one in server.requests}) == 2
    assert server.requests[0].body.strip() == PAYMENT.encode()


def test_a_slow_call_holds_up_no_other_and_a_cancelled_one_gets_no_answer(shared, served, talk):
    arrived, released = threading.Event(), threading.Event()
    shared.provider("payments").answers(lambda handler: (arrived.set(), released.wait(30), reply()(handler)))

    def script(pipes):
        yield PAYMENT
        assert arrived.wait(30)
        yield request(2, "ping")
        pipes.next()
        yield json.dumps({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": "pay"}})
        released.set()

    assert [answer["id"] for answer in talk(served.url, served.token("agent"), script=script)] == [2]


@pytest.mark.parametrize("loss", [hang_up, reply("<h1>Bad gateway</h1>", status=502), reply("<h1>Hello</h1>")])
def test_a_write_whose_reply_is_lost_is_not_sent_again(bank, talk, loss):
    tools = [{"name": "find_tools", "annotations": {"readOnlyHint": True}}, {"name": "call_api"}]
    server = bank.provider("router").answers(reply({"jsonrpc": "2.0", "id": 1, "result": {"tools": tools}}), loss)

    def script(pipes):
        for line in (request(1, "tools/list"), PAYMENT, request(3, "tools/call", name="find_tools")):
            yield line
            pipes.next()

    _, paid, found = talk(server.origin, "key", script=script)

    assert paid["result"]["isError"] and told(paid)["code"] == "outcome_unknown"
    assert told(found)["code"] == "upstream_failed"
    assert len(server.requests) == 3


def test_a_redirect_is_not_followed(bank, talk):
    elsewhere = bank.provider("elsewhere")
    server = bank.provider("router").answers(reply(status=307, headers={"Location": f"{elsewhere.origin}/mcp"}))

    [answer] = talk(server.origin, "key", PAYMENT)

    assert "HTTP 307" in told(answer)["message"] and not elsewhere.requests


def test_an_unreachable_server_is_named(bank, talk):
    server = bank.provider("router")
    server.close()

    answers = {answer["id"]: answer for answer in talk(server.origin, "key", hello(), PAYMENT)}

    assert f"No answer from the router at {server.origin}" in answers["hello"]["error"]["message"]
    assert told(answers["pay"])["code"] == "upstream_failed"


def test_a_refused_key_is_explained_and_not_shown(served, talk, capsys):
    for key, advice in (("not-a-real-key", "expired or been revoked"), (served.token("auditor"), "--access agent")):
        [answer] = talk(served.url, key, hello())
        logged = capsys.readouterr().err

        assert advice in answer["error"]["message"] and advice in logged
        assert key not in logged + str(answer)


@pytest.mark.parametrize(
    ("url", "key", "options", "status", "words"),
    [
        ("http://router.example.com", "key", [], 1, "Plain HTTP would expose"),
        ("https://me:secret@router.example.com", "key", [], 1, "no login"),
        ("", "key", [], 1, "a scheme and a host"),
        ("https://router.example.com", " ", [], 1, "ROUTER_API_KEY is not set"),
        ("https://router.example.com", "key", ["--role", "payer"], 2, "the key names the caller"),
    ],
)
def test_it_refuses_to_start(talk, capsys, url, key, options, status, words):
    assert talk(url, key, options=options) == status
    assert words in capsys.readouterr().err


def test_malformed_lines_are_answered_and_the_next_still_works(served, talk):
    bad = ["{", "[]", '{"id": [], "method": "ping"}', "[" * 5000]
    ignored = ["", '{"id": 9, "result": {}}', '{"method": "notifications/cancelled", "params": {"requestId": []}}']
    odd = ['{"id": 1, "method": 7, "params": 7}', request(2, "tools/call", name="é\n")]

    answers = talk(served.url, served.token("agent"), *bad, *ignored, *odd, request(3, "ping"))

    assert [answer["error"]["code"] for answer in answers[:4]] == [-32700, -32600, -32600, -32700]
    later = {answer["id"]: answer for answer in answers[4:]}
    assert "error" in later[1] and later[2]["result"]["isError"] and later[3]["result"] == {}
    assert len(answers) == 7


ACCEPT = {"result": {"action": "accept", "content": {}}}
CANCEL = {"method": "notifications/cancelled", "params": {"requestId": "pay"}}


@pytest.mark.parametrize(
    ("answers", "payments_made", "last"),
    [
        ([ACCEPT, ACCEPT], 1, "audit_id"),
        ([{"error": {"code": -32603, "message": "No window."}}], 0, "did not confirm"),
        ([CANCEL, ACCEPT], 0, "notifications/cancelled"),
        ([], 0, "elicitation/create"),
    ],
    ids=["accepted twice", "the client fails", "accepted after cancelling", "the client leaves"],
)
def test_an_older_clients_write_is_sent_once_and_only_on_a_yes(shared, served, talk, answers, payments_made, last):
    payments = shared.provider("payments").answers(reply())
    payments.requests.clear()

    def script(pipes):
        yield hello(elicitation={})
        pipes.next()
        yield PAYMENT
        question = pipes.next()
        assert AMOUNT in question["params"]["message"]
        for answer in answers:
            yield json.dumps({"jsonrpc": "2.0"} | answer | ({} if "method" in answer else {"id": question["id"]}))

    written = talk(served.url, served.token("agent"), script=script)

    assert [str(one.json["amount"]) for one in payments.requests] == [AMOUNT] * payments_made
    assert last in str(written[-1])
