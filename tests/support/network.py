"""A pytest plugin that fails any test which tries to leave loopback, even if the refusal is swallowed.

It covers Python's sockets, here and in Python processes that inherit the environment. It cannot see
sockets opened by native code or by other programs.
"""

import os
import tempfile
from pathlib import Path

import pytest

from tests.support.offline import sitecustomize as guard

_LOG = pytest.StashKey[Path]()


def pytest_configure(config):
    folder = tempfile.TemporaryDirectory(prefix="network-guard-")
    config.add_cleanup(folder.cleanup)
    log = config.stash[_LOG] = Path(folder.name) / "refused.log"
    log.touch()

    environment = pytest.MonkeyPatch()
    config.add_cleanup(environment.undo)
    environment.setenv(guard.LOG_VARIABLE, str(log))
    environment.setenv("PYTHONPATH", str(Path(guard.__file__).parent), prepend=os.pathsep)
    # A proxy on loopback would carry a request out unseen, and one elsewhere would get local requests.
    for name in [name for name in os.environ if name.lower() in ("http_proxy", "https_proxy", "all_proxy")]:
        environment.delenv(name)
    guard.install(str(log))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    report = yield
    log = item.config.stash[_LOG]
    if log.stat().st_size:
        message = f"This test tried to leave loopback:\n{log.read_text(encoding='utf-8')}"
        log.write_bytes(b"")
        if report.failed:
            report.sections.append(("network", message))
        else:
            report.outcome, report.longrepr = "failed", message
            vars(report).pop("wasxfail", None)
    return report
