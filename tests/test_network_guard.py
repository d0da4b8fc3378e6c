"""The guard that keeps tests on loopback. Events are raised with `sys.audit`, so nothing is ever sent."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

SUITE = """
import contextlib, subprocess, sys
import pytest

@pytest.mark.parametrize("event", [
    ("socket.connect", None, ("192.0.2.1", 443)),
    ("socket.connect", None, ("2001:db8::1", 443, 0, 0)),
    ("socket.sendto", None, ("192.0.2.1", 53)),
    ("socket.getaddrinfo", "example.invalid", 443, 0, 0, 0),
    ("socket.getaddrinfo", b"127.0.0.1.example.invalid", 443, 0, 0, 0),
    ("socket.gethostbyname", "example.invalid"),
    ("socket.getnameinfo", ("192.0.2.1", 443)),
])
def test_leaves_and_swallows_the_refusal(event):
    with contextlib.suppress(OSError):
        sys.audit(*event)

def test_leaves_from_a_subprocess():
    subprocess.run([sys.executable, "-c", "import sys; sys.audit('socket.gethostbyname', 'example.invalid')"])

@pytest.mark.xfail
def test_leaves_and_expects_to_fail():
    sys.audit("socket.gethostbyname", "example.invalid")

@pytest.mark.parametrize("event", [
    ("socket.connect", None, ("127.0.0.2", 80)),
    ("socket.connect", None, ("::1", 80, 0, 0)),
    ("socket.connect", None, ("::ffff:127.0.0.1", 80, 0, 0)),
    ("socket.connect", None, "a.sock"),
    ("socket.getaddrinfo", "localhost", 80, 0, 0, 0),
    ("socket.getaddrinfo", None, 80, 0, 0, 0),
])
def test_stays(event):
    sys.audit(*event)
"""


@pytest.mark.parametrize("workers", ["0", "1"])
def test_only_the_tests_that_leave_loopback_fail(tmp_path, workers):
    (tmp_path / "test_suite.py").write_text(SUITE)

    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "tests.support.network", "-n", workers, "-rA", "--tb=no"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(Path(__file__).parent.parent)},
        capture_output=True,
        text=True,
    )

    outcomes = re.findall(r"^(PASSED|FAILED) test_suite.py::test_(leaves|stays)", run.stdout, re.MULTILINE)
    assert sorted(outcomes) == [("FAILED", "leaves")] * 9 + [("PASSED", "stays")] * 6, run.stdout + run.stderr


def test_this_suite_is_guarded(pytestconfig):
    assert pytestconfig.pluginmanager.has_plugin("tests.support.network")
