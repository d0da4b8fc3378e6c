import pytest

from router import Router
from router.runtime.resources import shipped


@pytest.fixture(scope="package")
def shipped_catalog(tmp_path_factory):
    with Router.open(tmp_path_factory.mktemp("home")) as router:
        assert router.onboard(shipped("specs")).rejected == ()
        yield router
