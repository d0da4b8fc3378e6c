from contextlib import ExitStack

import pytest

from router import Caller, Router
from router.demo import SimulatedProviders


@pytest.fixture
def providers():
    with SimulatedProviders() as running:
        yield running


@pytest.fixture
def sources(providers, tmp_path):
    folder = providers.write_sources(tmp_path / "sources")
    # The simulator speaks plain HTTP, so the spec's demand for a client certificate is waived.
    manifest = folder / "bloomberg" / "manifest.yaml"
    manifest.write_text(manifest.read_text() + "credential: none\n")
    return folder


@pytest.fixture
def tools_for(sources, tmp_path):
    """A toolbox over the named providers alone, so that a test decides who answers."""
    with ExitStack() as stack:

        def onboard(*names):
            router = stack.enter_context(Router.open(tmp_path / "home"))
            for name in names:
                router.onboard(sources / name / "manifest.yaml")
            return router.toolbox(Caller(agent="tester"))

        yield onboard
