"""The plugin for coding agents. `hosts.py` has Claude Code validate and install it."""

import json
import re
import tomllib
from pathlib import Path

import pytest
import yaml

from tests.support.provider import reply
from tests.support.reader import DOCS, Reader

ROOT = Path(__file__).parents[2]
SKILLS = ROOT / "plugin/skills"
ORDER = ["onboard-api", "call-apis", "write-policy", "trace-payment"]


def test_the_marketplace_offers_the_plugin_at_the_packages_version():
    [offered] = json.loads((ROOT / ".claude-plugin/marketplace.json").read_text())["plugins"]
    plugin = json.loads((ROOT / offered["source"] / ".claude-plugin/plugin.json").read_text())

    assert plugin["name"] == offered["name"]
    assert plugin["version"] == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert plugin["userConfig"]["key"]["sensitive"]


def test_each_skill_is_named_as_its_folder_and_says_when_to_use_it():
    headers = {file.parent.name: next(yaml.safe_load_all(file.read_text())) for file in SKILLS.glob("*/SKILL.md")}

    assert set(headers) == set(ORDER)
    assert all(header["name"] == name and "Use when" in header["description"] for name, header in headers.items())


@pytest.mark.slow
def test_the_skills_commands_work_as_written(bank, monkeypatch, capsys):
    provider = bank.provider("payments").answers(reply({"paymentId": "p1"}, status=201))
    guide = (DOCS / "guides/admin/onboard.md").read_text()
    bank.write("payments.yaml", re.search(r"```yaml\n(# payments.yaml\n.*?)```", guide, re.DOTALL)[1])
    monkeypatch.chdir(bank.folder)
    monkeypatch.setenv("PAYMENTS_KEY", "secret")
    reader = Reader(monkeypatch, capsys, provider.origin)

    onboarded, called, ruled, traced = (reader.follow(SKILLS / name / "SKILL.md") for name in ORDER)

    [paid] = provider.requests
    assert str(paid.json["amount"]) == "25.10"
    assert "payments/pay" in onboarded and '"paymentId": "p1"' in called
    assert "1 of 1 decision(s) would change" in ruled and "2 rule(s)" in ruled
    assert '"payee": "Acme"' in traced and "Replayed: same" in traced
