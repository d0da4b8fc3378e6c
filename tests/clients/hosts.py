"""The bundle and the plugin, in the tools of their formats' makers. `.ci/check-packaging` runs this file.

ROUTER_TEST_CLIENT_TOOLS is the folder that `.ci/install-client-tools` prints. ROUTER_TEST_VENV has the wheel installed.
As it does for a user, uv fetches the bundle's dependencies from the package index.
"""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from tests.support.keys import Authority
from tests.support.provider import reply
from tests.support.server import serving

ROOT = Path(__file__).parents[2]
TOOLS = Path(os.environ["ROUTER_TEST_CLIENT_TOOLS"])
INSTALLED = Path(os.environ.get("ROUTER_TEST_VENV", sys.prefix)) / "bin"
# This is the function with which a desktop client turns the manifest and the user's answers into a command.
COMMAND_OF = """
import {getMcpConfigForManifest} from "@anthropic-ai/mcpb";
console.log(JSON.stringify(await getMcpConfigForManifest(JSON.parse(process.argv[1]))));
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, stdin=subprocess.DEVNULL, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def environment():
    return {**os.environ, "PATH": f"{TOOLS}{os.pathsep}{os.environ['PATH']}", "UV_PYTHON_DOWNLOADS": "never"}


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory, environment):
    folder = tmp_path_factory.mktemp("bundle")
    run(INSTALLED / "router", "mcp-bundle", cwd=folder)
    run(TOOLS / "mcpb", "unpack", "router.mcpb", "Desktop Extensions", cwd=folder)
    run(TOOLS / "uv", "sync", cwd=folder / "Desktop Extensions", env=environment)
    return folder / "Desktop Extensions"


def test_the_bundles_manifest_is_valid(unpacked):
    assert "validation passes" in run(TOOLS / "mcpb", "validate", unpacked / "manifest.json")


def quote_through(unpacked, environment, mode, **answers):
    manifest = json.loads((unpacked / "manifest.json").read_text())
    given = {"manifest": manifest, "extensionPath": str(unpacked), "userConfig": answers, "pathSeparator": os.sep}
    command = json.loads(run("node", "--input-type=module", "-e", COMMAND_OF, json.dumps(given), cwd=TOOLS.parent))
    server = StdioServerParameters(command=command["command"], args=command["args"], env=environment | command["env"])

    async def use():
        async with Client(server, mode=mode) as client:
            found = await client.call_tool("find_tools", {"needs": ["latest price"]})
            name = json.loads(found.content[0].text)["candidates"][0]["name"]
            return await client.call_tool("call_api", {"name": name, "arguments": {"symbol": "ACME"}})

    return json.loads(asyncio.run(use()).content[0].text)


def test_the_bundle_reaches_a_served_router_over_https(shared, unpacked, environment, tmp_path):
    shared.provider("prices").answers(reply({"c": 1}))
    authority = Authority(tmp_path)
    (ca := tmp_path / "ca.pem").write_text(authority.certificate)
    (chain := tmp_path / "server.pem").write_text("".join(authority.issue("server")))

    with serving(shared.router, certificate=chain) as served:
        key = served.token("agent", name="remote")
        result = quote_through(unpacked, environment, "legacy", url=served.url, key=key, ca=str(ca))

    assert served.url.startswith("https://") and result["data"] == {"c": 1}
    assert result["audit_id"] in {record.call_id for record in shared.records(agent="remote")}


def test_the_bundle_opens_a_local_home(shared, unpacked, environment):
    shared.provider("prices").answers(reply({"c": 2}))

    result = quote_through(unpacked, environment, "auto", home=str(shared.home))

    assert result["data"] == {"c": 2}
    assert result["audit_id"] in {record.call_id for record in shared.records(agent="desktop")}


@pytest.fixture
def claude(bank, tmp_path):
    """Run Claude Code with no account and no settings. Its proxy is on loopback, and lets nothing out."""
    proxy = bank.provider("proxy").origin
    environment = {
        "HOME": str(tmp_path),
        "PATH": f"{INSTALLED}{os.pathsep}{os.defpath}",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "HTTP_PROXY": proxy,
        "HTTPS_PROXY": proxy,
    }
    return lambda *arguments: run(TOOLS / "claude", *arguments, cwd=tmp_path, env=environment)


@pytest.mark.parametrize("folder", [ROOT, ROOT / "plugin"], ids=["marketplace", "plugin"])
def test_claude_code_finds_no_fault(claude, folder):
    assert "Validation passed" in claude("plugin", "validate", "--strict", folder)


def test_claude_code_installs_the_plugin_and_connects(claude, served):
    settings = ["--config", f"url={served.url}", "--config", f"key={served.token('agent')}"]

    claude("plugin", "marketplace", "add", ROOT)
    claude("plugin", "install", "router@kg-api-router", *settings)

    details = claude("plugin", "details", "router")
    assert all(skill.name in details for skill in (ROOT / "plugin/skills").iterdir())
    assert "Connected" in claude("mcp", "list")
