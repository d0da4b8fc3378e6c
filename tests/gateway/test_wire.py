"""Small specs, each with the exact request that a call must put on the wire."""

import email
import email.policy
import json
from decimal import Decimal
from pathlib import Path
from urllib.parse import parse_qsl

import pytest

from tests.support.bank import refused
from tests.support.provider import reply

CASES = sorted(path.parent for path in (Path(__file__).parent / "wire").glob("*/case.json"))


def typed(value):
    """So that false differs from 0."""
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    return [typed(item) for item in value] if isinstance(value, list) else (isinstance(value, bool), value)


def in_key_order(pairs):
    return sorted(map(list, pairs), key=lambda pair: pair[0])


def form(request):
    if not request.headers["Content-Type"].startswith("multipart/"):
        return parse_qsl(request.body.decode(), keep_blank_values=True)
    whole = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode() + request.body
    parts = email.message_from_bytes(whole, policy=email.policy.HTTP).iter_parts()
    return [(part.get_param("name", header="content-disposition"), part.get_payload()) for part in parts]


def check(request, expect):
    assert (request.method, request.path) == (expect["method"], expect["path"])
    if "query" in expect:
        assert in_key_order(request.pairs) == in_key_order(expect["query"])
    for name, wanted in expect.get("headers", {}).items():
        assert request.headers[name].partition(";")[0] == wanted
    assert not [name for name in expect.get("absent_headers", ()) if name in request.headers]
    if "json" in expect:
        assert typed(request.json) == typed(expect["json"])
    if "form" in expect:
        assert in_key_order(form(request)) == in_key_order(expect["form"])
    if "text" in expect:
        assert request.body.decode() == expect["text"]


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_request_is_exact(folder, bank, monkeypatch):
    monkeypatch.setenv("WIRE_CHECK_TOKEN", "wire-check-token")
    case = json.loads((folder / "case.json").read_bytes(), parse_float=Decimal)
    provider = bank.provider("case")
    for file in filter(Path.is_file, folder.rglob("*")):
        content = file.read_bytes().replace(b"127.0.0.1:9", provider.origin.removeprefix("http://").encode())
        bank.write(Path("source", file.relative_to(folder)), content)
    source = bank.folder / "source" / case["spec"]
    if case.get("refused"):
        with refused("invalid_spec"):
            bank.router.onboard(source, name="case")
        return

    bank.router.onboard(source, name="case")
    ids = {(one.method, one.path): one.id for one in bank.router.operations()}
    assert len(set(ids.values())) == case["operations"]
    for call in case["calls"]:
        provider.requests.clear()
        expect, operation_id = call["expect"], ids[call["method"], call["path"]]
        if given := call.get("reply"):
            provider.answers(reply(given["body"], given["status"], {"Content-Type": None, **given["headers"]}))
        if expect.get("refused"):
            with refused("invalid_arguments", expect["mentions"]):
                bank.tools.call_api(operation_id, call["arguments"])
            assert provider.requests == []
            continue
        result = bank.tools.call_api(operation_id, call["arguments"])
        (request,) = provider.requests
        check(request, expect)
        if "data" in expect:
            assert typed(result.data) == typed(expect["data"])
