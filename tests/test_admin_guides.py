"""The administrator's guides work as they are written, and the manual's example policies are the tested ones."""

import re
from pathlib import Path

import pytest

from tests.support.reader import DOCS, Reader

POLICY_GUIDE = "guides/admin/write-a-policy.md"


@pytest.fixture
def reader(bank, monkeypatch, capsys):
    monkeypatch.chdir(bank.folder)
    return Reader(monkeypatch, capsys, bank.provider("api").origin)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


@pytest.mark.slow
def test_writing_a_policy_whose_check_notices_a_looser_rule(reader):
    said = reader.follow(POLICY_GUIDE)

    assert "3 rule(s): staff, only-payers-write, large" in said

    rules = Path("rules.cedar")
    rules.write_text(rules.read_text().replace("1000.0", "2000.0"))
    with pytest.raises(AssertionError, match=r"1000\.01"):
        exec(blocks(POLICY_GUIDE, "python")[0], {})


@pytest.mark.slow
def test_onboarding_without_openapi(reader):
    assert "Get an exchange rate" in reader.follow("guides/admin/sources.md")
    assert re.search(r"address\W+city", reader.follow("guides/admin/graphql.md"))


@pytest.mark.slow
def test_importing_an_inventory(reader):
    Path("payments.yaml").write_text(blocks("guides/admin/onboard.md", "yaml")[0])
    Path("apis.csv").write_text(blocks("guides/admin/inventory.md", "csv")[0])

    for line in blocks("guides/admin/inventory.md", "sh")[0].splitlines():
        with reader.monkeypatch.context() as reader.terminal:
            reader.run(line)

    assert "transfers@1" in reader.said and "missing" not in reader.said


def test_the_example_policies_are_those_of_the_repository():
    files = (DOCS.parent / "examples/policies").glob("*.cedar")
    rules = {re.sub(r"(?m)^//.*\n", "", file.read_text()) for file in files if file.stem != "approvers"}

    assert set(blocks("reference/policy-examples.md", "cedar")) == rules
