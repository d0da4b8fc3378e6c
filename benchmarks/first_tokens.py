"""What an agent sees before its first call, and what `router --help` loads. Exits with 1 if a target is missed.

The tokens are those of the prompt and tool definitions, the largest of five finds, and the largest description.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from huggingface_hub import hf_hub_download
from smolagents.models import ChatMessage, MessageRole, Model
from tokenizers import Tokenizer

from router import Caller, Router
from router.adapters import Dispatcher
from router.server import mcp_tools

_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
_MOST = 4000
_HEAVY = {"cedarpy", "numpy", "onnxruntime", "pyoxigraph", "pyshacl", "rdflib", "smolagents", "sqlalchemy", "tantivy"}
_NEEDS = (
    ["latest stock price"],
    ["make a domestic payment", "account balance", "list transactions"],
    ["international standing order consent"],
    ["retrieve current account"],
    ["company news", "options chain"],
)


class _Script(Model):
    def __init__(self, *turns):
        super().__init__(model_id="script")
        self._turns, self.seen = iter(turns), ""

    def generate(self, messages, **options):
        self.seen = "\n".join(part["text"] for message in messages for part in message.content)
        return ChatMessage(role=MessageRole.ASSISTANT, content=f"<code>\n{next(self._turns)}\n</code>")


def seen(router, count):
    tools = router.toolbox(Caller(agent="benchmark"))
    described = {one.id: count(str(tools.describe(one.id))) for one in router.operations()}
    found = [count(Dispatcher(tools).call("find_tools", {"needs": needs, "limit": 200}).text) for needs in _NEEDS]
    longest, needs = max(described, key=described.get), _NEEDS[found.index(max(found))]
    model = _Script(f"print(find_tools({needs}, 200))", f"print(describe_tool({longest!r}))", "final_answer(1)")
    tools.ask("What does ACME trade at?", model=model)
    listed = [{"name": x.name, "description": x.description, "parameters": x.input_schema} for x in mcp_tools.listed()]
    fixed = count(mcp_tools.INSTRUCTIONS + json.dumps(listed, separators=(",", ":")))
    return len(described), {"CodeAgent": count(model.seen), "MCP": fixed + max(found) + described[longest]}


def loaded_by_help():
    command = [sys.executable, "-X", "importtime", "-m", "router", "--help"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return _HEAVY & {line.rpartition("|")[2].strip() for line in lines}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("specs", type=Path, help="a folder of specs; none is called")
    specs, tokenizer = parser.parse_args().specs, Tokenizer.from_file(hf_hub_download(_MODEL, "tokenizer.json"))
    with tempfile.TemporaryDirectory(prefix="router-bench-") as home:
        Path(home, "router.toml").write_text('search.model = "none"\n')
        with Router.open(home, variables=False) as router:
            router.onboard(specs)
            operations, tokens = seen(router, lambda text: len(tokenizer.encode(text).ids))
    for name, count in tokens.items():
        print(f"{name}: {count:,} tokens among {operations:,} operations, or {count / _MOST:.2f} of {_MOST:,}")
    print(f"router --help loads: {', '.join(sorted(heavy := loaded_by_help())) or 'no graph, model or agent library'}")
    return 1 if heavy or max(tokens.values()) >= _MOST else 0


if __name__ == "__main__":
    sys.exit(main())
