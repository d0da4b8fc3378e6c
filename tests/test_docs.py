"""The manual names everything that a user can write or meet."""

import re
from pathlib import Path
from typing import get_args

import pytest
from pydantic import BaseModel

from router.model import errors
from router.model.manifest import Manifest
from router.model.settings import Settings
from tests.support.bank import operation, parameter, spec
from tests.support.provider import reply

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def keys(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield name
            yield from keys(field.annotation)
    for argument in get_args(annotation):
        yield from keys(argument)


@pytest.mark.parametrize(
    ("model", "pages"), [(Settings, ["settings.md", "credentials.md"]), (Manifest, ["manifest.md", "credentials.md"])]
)
def test_every_key_is_documented(model, pages):
    text = " ".join((ROOT / "docs" / page).read_text() for page in pages)

    assert [key for key in keys(model) if not re.search(rf"[`. {{]{key}[`.:]", text)] == []


def test_every_error_code_is_documented():
    codes = {one.code for one in vars(errors).values() if isinstance(one, type) and issubclass(one, errors.RouterError)}

    assert set(re.findall(r"^\| `(\w+)`", (ROOT / "docs/errors.md").read_text(), re.MULTILINE)) == codes - {
        "router_error"
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())

    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_readme_example_runs(bank, monkeypatch, capsys):
    provider = bank.provider("accounts").answers(reply({"accounts": ["a1"]}))
    paths = {"/accounts": {"get": operation("listAccounts", parameter("customerId"), summary="List accounts")}}
    bank.write("accounts.yaml", spec(paths, servers=[{"url": provider.origin}]))
    monkeypatch.chdir(bank.folder)

    exec(re.search(r"```python\n(.*?)```", PAGES[0].read_text(), re.DOTALL)[1], {})

    assert "{'accounts': ['a1']}" in capsys.readouterr().out
