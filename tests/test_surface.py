"""What later releases must keep, and what the command and the agent are spared."""

import subprocess
import sys

from tests.release import surface

HEAVY = {
    *("rdflib", "pyoxigraph", "pyshacl", "rete_graph", "tantivy", "sqlalchemy"),
    *("numpy", "onnxruntime", "tokenizers", "huggingface_hub", "openai", "litellm"),
    *("smolagents", "pydantic_monty", "langchain", "langchain_core", "pydantic_ai", "mcp"),
}


def test_nothing_public_is_taken_away(bank):
    assert surface.lost(surface.pinned(), surface.current(bank.router)) == []


def test_the_pin_minds_removals_and_not_additions():
    before = {"def find": {"0=intent", "limit?"}, "router apis": set()}

    assert surface.lost(before, {"def find": {"0=intent?", "limit?", "at?"}, "router apis": {"-x"}, "new": set()}) == []
    assert surface.lost(before, {"def find": {"1=intent", "limit"}}) == [
        "def find: 0=intent",
        "def find: limit?",
        "router apis",
    ]


def test_help_loads_no_graph_model_or_agent_library():
    command = [sys.executable, "-X", "importtime", "-m", "router", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}

    assert "onboard" in done.stdout and "typer" in loaded
    assert loaded & HEAVY == set()
