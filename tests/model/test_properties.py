"""The parsers and evaluators hold their properties on seeded random input, under caps on time and memory."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def test_every_property_holds_within_the_caps():
    program = Path(__file__).with_name("properties.py")
    # NumPy reserves memory for each of its threads, which would count against the cap.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}

    ended = subprocess.run([sys.executable, program], capture_output=True, text=True, check=False, env=environment)

    last_tried = ended.stdout.splitlines()[-1:]
    assert ended.returncode == 0, f"{last_tried}\n{ended.stderr}"
