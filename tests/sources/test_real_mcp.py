"""The reference MCP server, which is written in TypeScript."""

import os
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.support.bank import refused

INSTALLED = os.environ.get("ROUTER_TEST_MCP_SERVER")
pytestmark = pytest.mark.skipif(not INSTALLED, reason="needs server-everything; see .ci/install-mcp-server")


@pytest.fixture
def everything():
    main = f"{INSTALLED}/node_modules/@modelcontextprotocol/server-everything/dist/transports/streamableHttp.js"
    command = ["node", Path(__file__).with_name("on_loopback.mjs"), main]
    # One of its tools gives out its environment, so it gets none.
    with subprocess.Popen(command, env={"PATH": os.environ["PATH"]}, stdout=subprocess.PIPE, text=True) as node:
        try:
            port = next(line.split()[1] for line in node.stdout if line.startswith("port "))
            yield f"http://127.0.0.1:{port}/mcp", node.stdout
        finally:
            node.kill()


def test_its_tools_are_found_called_and_synced(bank, everything):
    url, log = everything
    reads = {name: {"effect": "read"} for name in ("echo", "get-sum", "get-structured-content")}
    report = bank.router.onboard(bank.write("all.yaml", {"name": "all", "spec": url, "operations": reads}))
    call = bank.tools.call_api

    assert len(bank.router.operations("all")) > 10
    [advice] = [warning for warning in report.apis[0].warnings if "read-only" in warning]
    assert "echo" not in advice
    assert bank.tools.find("sum of two numbers").candidates[0].operation.id == "all/get-sum"
    assert "Chicago" in bank.tools.describe("all/get-structured-content").text
    assert call("all/echo", {"message": "Grüße\n"}).data == "Echo: Grüße\n"
    weather = call("all/get-structured-content", {"location": "Chicago"})
    assert (set(weather.data), weather.notes) == ({"temperature", "conditions", "humidity"}, ())
    image = call("all/get-tiny-image", {})
    assert (image.effect, image.data[1]["mimeType"]) == ("write", "image/png")
    with refused("invalid_arguments", "b"):
        call("all/get-sum", {"a": 1})

    opened = (line.split()[-1] for line in log if line.startswith("Session initialized"))
    _for_onboarding, for_calls = next(opened), next(opened)
    assert httpx.delete(url, headers={"Mcp-Session-Id": for_calls}, trust_env=False).status_code == 200
    assert "5" in call("all/get-sum", {"a": 2, "b": 3}).data
    assert [source.status for source in bank.router.sync().sources] == ["unchanged"]
