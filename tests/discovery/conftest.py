import pytest

from router import Caller, Router
from router.runtime.resources import shipped


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    """On the shipped specs."""
    with Router.open(tmp_path_factory.mktemp("home")) as router:
        router.onboard(shipped("specs"))
        yield router.toolbox(Caller(agent="advisor"))
