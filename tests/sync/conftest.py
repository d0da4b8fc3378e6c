import pytest

from tests.sync.site import Site


@pytest.fixture
def site(bank):
    return Site(bank.provider("site"))
