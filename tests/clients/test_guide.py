"""The guide's configurations and programs work, once they have a real address, key and home."""

import asyncio
import json
import os
import re
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from tests.support.reader import DOCS

pytestmark = pytest.mark.slow


@pytest.fixture
def examples(shared, served):
    text = (DOCS / "guides/developer/mcp-clients.md").read_text()
    text = text.replace("https://router.example.com", served.url).replace("/srv/router", str(shared.home))
    text = re.sub(r"\bKEY\b", served.token("agent"), text)
    return lambda language: re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def test_the_sdks_program_finds_the_payment(examples, capsys):
    exec(examples("python")[0], {})

    assert "payments/pay" in capsys.readouterr().out


@pytest.mark.parametrize("number", [1, 2], ids=["bridge", "local home"])
def test_a_client_starts_the_configured_command(examples, number):
    server = json.loads(examples("json")[number])["mcpServers"]["router"]
    server["env"] = {**os.environ, "PATH": str(Path(sys.executable).parent), **server.get("env", {})}

    async def find():
        async with Client(StdioServerParameters(**server)) as client:
            return await client.call_tool("find_tools", {"needs": ["make a payment"]})

    assert "payments/pay" in asyncio.run(find()).content[0].text
