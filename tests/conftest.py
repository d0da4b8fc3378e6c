import os
import sys

import pytest
from hypothesis import settings

from router.cli import main
from tests.support.bank import Bank

pytest_plugins = ["tests.support.network", "tests.support.shortcuts"]

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("quick")

for name in [name for name in os.environ if name.startswith("ROUTER_") and not name.startswith("ROUTER_TEST_")]:
    del os.environ[name]
os.environ["ROUTER_SEARCH_MODEL"] = "none"


@pytest.fixture
def bank(tmp_path):
    made = Bank(tmp_path)
    yield made
    made.close()


@pytest.fixture
def cli(bank, monkeypatch, capsys):
    """Run the command on the bank's home, and return its exit status, output and error output."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["router", "--home", str(bank.home), *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        return (ended.value.code or 0, *capsys.readouterr())

    return run
