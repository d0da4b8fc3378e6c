"""The MCP SDK's client, called without `await`, and a user who answers its questions."""

import asyncio
import json
import os
import re
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client

from router.exact import exactjson
from tests.support.reader import DOCS


class User:
    """Gives these answers in turn, and the last from then on. An answer may be a function that gives one."""

    def __init__(self, *answers):
        self.answers, self.shown = list(answers), []

    async def __call__(self, _, params):
        self.shown.append(params.message)
        answer = self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
        answer = answer() if callable(answer) else answer
        return types.ElicitResult(action=answer) if isinstance(answer, str) else answer


@asynccontextmanager
async def over_http(served, headers, mode="auto", user=None):
    async with httpx2.AsyncClient(headers=headers, trust_env=False, verify=False, timeout=30) as http:
        transport = streamable_http_client(f"{served.url}/mcp", http_client=http)
        async with Client(transport, mode=mode, elicitation_callback=user) as client:
            yield client


def guides_examples(language, url="", key="", home=""):
    """The examples in the guide to MCP clients, with a real address, key and home."""
    text = (DOCS / "guides/developer/mcp-clients.md").read_text()
    text = re.sub(r"\bKEY\b", key, text.replace("https://router.example.com", url).replace("/srv/router", str(home)))
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def over_stdio(mode, user, **target):
    """Start the command that the guide configures for a `home`, or else for a `url` and a `key`."""
    server = json.loads(guides_examples("json", **target)[2 if "home" in target else 1])["mcpServers"]["router"]
    server["env"] = {**os.environ, "PATH": str(Path(sys.executable).parent), **server.get("env", {})}
    return Client(StdioServerParameters(**server), mode=mode, elicitation_callback=user)


def told(result):
    data = exactjson.loads(result.content[0].text)
    assert result.is_error == ("code" in data)
    return data


class Agent:
    """One caller of a served router. Each call is a new connection."""

    def __init__(self, served, user=None, *, mode="auto", headers=None, **key):
        self.served, self.user, self.mode = served, user, mode
        self.headers = served.headers("agent", **key) | (headers or {})

    def talk(self, function):
        async def connected():
            async with over_http(self.served, self.headers, self.mode, self.user) as client:
                return await function(client)

        return asyncio.run(connected())

    def call(self, tool, /, **arguments):
        return told(self.talk(lambda client: client.call_tool(tool, arguments)))

    def run(self, code, key=None):
        return self.call("run_code", code=code, **({"idempotency_key": key} if key else {}))

    def tools(self):
        return [tool.name for tool in self.talk(lambda client: client.list_tools()).tools]
