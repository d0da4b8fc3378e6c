"""The desktop bundle's contents and settings. `hosts.py` validates it, installs it and starts it."""

import io
import json
import os
import sys
import tomllib
from importlib.metadata import version
from zipfile import ZipFile

import pytest

from router.cli.desktop import start


@pytest.mark.slow
def test_it_carries_the_package_and_pins_and_names_no_host(cli, tmp_path):
    file = tmp_path / "ours.mcpb"

    assert cli("mcp-bundle", "-o", file, "--url", "https://router.example.com/")[0] == 0

    with ZipFile(file) as bundle:
        manifest, project = json.loads(bundle.read("manifest.json")), bundle.read("pyproject.toml").decode()
        uv = tomllib.loads(project)["tool"]["uv"]
        with ZipFile(io.BytesIO(bundle.read(uv["sources"]["kg-api-router"]["path"]))) as wheel:
            names = wheel.namelist()
    assert manifest["version"] == version("kg-api-router")
    assert manifest["user_config"]["url"]["default"] == "https://router.example.com"
    assert manifest["user_config"]["key"]["sensitive"]
    assert "user_config" not in str(manifest["server"]["mcp_config"]["args"])
    assert {f"{name}=={version(name)}" for name in ("mcp", "h11")} <= set(uv["constraint-dependencies"])
    assert "://" not in project
    assert {"router/cli/desktop.py", "router/_data/ontology/core.ttl"} <= set(names)
    assert not [name for name in names if name.endswith(".pyc")]


def test_a_bad_address_or_file_name_is_refused(cli, tmp_path):
    status, _, errors = cli("mcp-bundle", "-o", tmp_path / "a.mcpb", "--url", "http://router.example.com")

    assert status == 1 and "Plain HTTP" in errors
    assert cli("mcp-bundle", "-o", tmp_path / "router.toml")[0] == 2
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("answers", "words"),
    [
        ({}, "neither an address nor a local home"),
        ({"URL": "${user_config.url}", "HOME": " "}, "neither an address nor a local home"),
        ({"URL": "https://router.example.com", "HOME": "."}, "both an address and a local home"),
        ({"URL": "https://router.example.com", "KEY": "${user_config.key}"}, "needs a key"),
        ({"HOME": "."}, "is not a router's home"),
    ],
)
def test_wrong_settings_are_explained_and_make_no_home(monkeypatch, capsys, tmp_path, answers, words):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["start.py"])
    monkeypatch.setattr(os, "environ", {f"ROUTER_BUNDLE_{name}": answer for name, answer in answers.items()})

    with pytest.raises(SystemExit) as ended:
        start()

    assert ended.value.code == 1 and words in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
