"""What later releases must keep, and what the command and the agent are spared."""

import subprocess
import sys

import pytest

from router import audit, credentials, demo, errors, types
from router.server.rest import tools as tool_routes
from tests.release import surface
from tests.support.bank import operation, spec

HEAVY = {
    *("rdflib", "pyoxigraph", "pyshacl", "rete_graph", "tantivy", "sqlalchemy"),
    *("numpy", "onnxruntime", "tokenizers", "huggingface_hub", "openai", "litellm"),
    *("smolagents", "pydantic_monty", "langchain", "langchain_core", "pydantic_ai", "mcp"),
}


@pytest.mark.slow
def test_nothing_public_is_taken_away(bank):
    assert surface.lost(surface.pinned(), surface.current(bank.router)) == []


@pytest.mark.parametrize(
    ("owner", "name"),
    [(types.Holds, "add"), (audit, "verify_bundle"), (credentials, "Signing"), (demo, "SimulatedProviders")],
)
@pytest.mark.slow
def test_the_pin_notices_a_deleted_name(bank, monkeypatch, owner, name):
    monkeypatch.delattr(owner, name)

    assert [subject for subject in surface.lost(surface.pinned(), surface.current(bank.router)) if name in subject]


@pytest.mark.slow
def test_the_pin_notices_a_deleted_route_and_holds_the_fields_of_bodies(bank, monkeypatch):
    kept = [route for route in tool_routes.routes.routes if "/reported/" not in route.path]
    monkeypatch.setattr(tool_routes.routes, "routes", kept)
    pinned = surface.pinned()
    pinned["POST /v1/call body"].add("withdrawn")

    lost = surface.lost(pinned, surface.current(bank.router))

    assert {"POST /v1/reported/ask", "POST /v1/reported/answer body", "POST /v1/call body: withdrawn"} <= set(lost)
    assert {"name", "arguments"} <= pinned["POST /v1/call body"]


def test_every_public_class_has_a_public_path():
    exported = {getattr(module, name) for module in (types, errors) for name in module.__all__}
    packaged = ("router.demo", "router.adapters", "router.testing")

    assert {kind for kind in surface.public_classes() if not kind.__module__.startswith(packaged)} == exported


@pytest.mark.slow
def test_a_moved_class_is_imported_in_every_form_even_past_a_leftover_folder(tmp_path):
    # Git leaves a deleted package's folder behind when it holds bytecode.
    (tmp_path / "inventory" / "__pycache__").mkdir(parents=True)
    program = f"""
import router.facade
router.facade.__path__.append({str(tmp_path)!r})
from router.model.files import *
from router.facade.inventory import Inventory
from router.facade import keys
import router.ingest.linting
from router import types
assert (File, Inventory) == (router.File, types.Inventory)
assert keys.__name__ == "router.facade.keys" and router.ingest.linting.Finding in vars(types).values()
"""

    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)

    assert done.returncode == 0, done.stderr


def test_the_inventory_takes_its_filters_by_the_name_that_the_first_release_gave_them(bank):
    from router.model.inventory import Filters

    bank.router.onboard(bank.write("n.yaml", spec({"/notes": {"get": operation("list"), "post": operation("add")}})))

    assert [found.method for found in bank.router.inventory.search(Filters(effect="write")).items] == ["POST"]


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
