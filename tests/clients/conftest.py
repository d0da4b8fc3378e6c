import pytest

from tests.support.bank import PAY, QUOTE, Bank
from tests.support.server import serving


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    bank = Bank(tmp_path_factory.mktemp("clients"))
    bank.add("prices", QUOTE)
    bank.add("payments", PAY)
    yield bank
    bank.close()


@pytest.fixture(scope="module")
def served(shared):
    with serving(shared.router) as served:
        yield served
