"""What model-written code can and cannot do."""

import json
import os
import time
from decimal import Decimal

import pytest

from router.agent.limits import RunDeadline, Stopped
from router.agent.sandbox import Sandbox, SandboxLimits


@pytest.fixture
def sandbox():
    limits = SandboxLimits(step_s=1, memory_bytes=50_000_000, host_requests=50)
    with Sandbox(RunDeadline(60), limits) as sandbox:
        yield sandbox


def test_variables_outlast_a_step_that_fails(sandbox):
    failed = sandbox.run("a = 20\nprint('so far')\n1 / 0", {})

    assert failed.output == "so far\n"
    assert "ZeroDivisionError" in failed.error
    assert "SyntaxError" in sandbox.run("def (", {}).error
    assert sandbox.run("a + 1", {}).output == "21"


def test_files_are_out_of_reach(sandbox, tmp_path):
    (tmp_path / "key").write_text("hidden")

    for code in (
        f"print(open({str(tmp_path / 'key')!r}).read())",
        f"open({str(tmp_path / 'new')!r}, 'w').write('x')",
        f"from pathlib import Path\nprint(list(Path({str(tmp_path)!r}).iterdir()))",
    ):
        execution = sandbox.run(code, {})
        assert (execution.output, "PermissionError" in execution.error) == ("", True)
    assert [file.name for file in tmp_path.iterdir()] == ["key"]


@pytest.mark.parametrize(
    "code",
    [
        "import os\nprint(os.environ['A_KEY'])",
        "import os\nprint(os.getenv('A_KEY'))",
        "import socket",
        "import subprocess",
        "import router",
        "print(tool.__globals__)",
        "print(tool.__self__)",
    ],
)
def test_the_host_is_out_of_reach(sandbox, monkeypatch, code):
    monkeypatch.setenv("A_KEY", "hidden")

    execution = sandbox.run(code, {"tool": lambda: None})

    assert execution.output == ""
    assert execution.error
    assert "hidden" not in execution.error


def test_a_tool_can_be_passed_around(sandbox):
    execution = sandbox.run("f = double\n[f(1), *[double(n) for n in (2, 3)]]", {"double": lambda n: 2 * n})

    assert execution.output == "[2, 4, 6]"


@pytest.mark.parametrize(
    ("code", "limit"),
    [
        ("while True: pass", "TimeoutError"),
        ("while True:\n  try:\n    while True: pass\n  except BaseException: pass", "TimeoutError"),
        ("'x' * 10**9", "MemoryError"),
        ("a = []\nwhile True: a.append('x' * 1_000_000 + str(len(a)))", "MemoryError"),
    ],
)
def test_a_limit_ends_the_step_and_the_next_starts_afresh(sandbox, code, limit):
    error = sandbox.run(code, {}).error

    assert limit in error
    assert "variables are gone" in error
    assert sandbox.run("1 + 1", {}).output == "2"


def test_endless_recursion_is_an_error_of_the_code(sandbox):
    assert "RecursionError" in sandbox.run("def f(): f()\nf()", {}).error


def test_an_endless_loop_of_calls_is_ended(sandbox):
    calls = []

    with pytest.raises(Stopped, match="more than 50 calls"):
        sandbox.run("while True:\n  try: tool()\n  except Exception: pass", {"tool": lambda: calls.append(1)})

    assert 0 < len(calls) <= 50


@pytest.mark.parametrize("code", ["while True: pass", "import time\ntime.sleep(30)"])
def test_the_deadline_ends_code_that_is_within_its_own_limit(code):
    started = time.monotonic()

    with Sandbox(RunDeadline(0.5), SandboxLimits(step_s=30)) as sandbox, pytest.raises(Stopped):
        sandbox.run(code, {})

    assert time.monotonic() - started < 5


def test_nothing_runs_after_the_answer(sandbox):
    calls = []

    execution = sandbox.run(
        "try:\n  final_answer(1)\nexcept BaseException:\n  tool()\nfinally:\n  tool()",
        {"tool": lambda: calls.append(1)},
    )

    assert (execution.answered, execution.answer, calls) == (True, 1, [])


def test_an_answer_is_plain_exact_data(sandbox):
    execution = sandbox.run("import datetime\nfinal_answer({1: (0.1, {2}, datetime.date(2026, 1, 2))})", {})

    assert execution.answer == {"1": [Decimal("0.1"), [2], "2026-01-02"]}


@pytest.mark.parametrize(
    "code",
    [
        "final_answer()",
        "final_answer(10**5000)",
        "final_answer(float('nan'))",
        "class A: pass\nfinal_answer(A())",
        "a = ['x' * 1000]\nfor _ in range(60): a = [a, a]\nfinal_answer(a)",
    ],
)
def test_an_answer_that_is_not_data_is_sent_back(sandbox, code):
    execution = sandbox.run(code, {})

    assert not execution.answered
    assert "invalid_arguments" in execution.error


def test_long_output_keeps_its_start_and_its_end(sandbox):
    output = sandbox.run("rows = list(range(50_000))\nprint('rows', *rows)\nprint('the end')", {}).output

    assert len(output) < 8200
    assert output.startswith("rows 0 1 2")
    assert "characters left out" in output
    assert output.endswith("the end\n")
    assert sandbox.run("len(rows)", {}).output == "50000"


@pytest.mark.parametrize("code", ["print(reply)", "reply", "import json\nprint(json.dumps(reply))"])
def test_large_data_is_shown_as_json_that_says_what_is_missing(sandbox, code):
    sandbox.run("reply = {'rows': [{'n': n} for n in range(5000)], 'total': 5000}", {})

    shown = json.loads(sandbox.run(code, {}).output)

    kept = len(shown["rows"]) - 1
    assert shown["rows"][-1] == f"… {5000 - kept:,} more items left out at rows[{kept}:]"
    assert (shown["rows"][0], shown["total"]) == ({"n": 0}, 5000)
    assert sandbox.run("len(reply['rows'])", {}).output == "5000"


@pytest.mark.parametrize("code", ["print(rows)\nprint(rows)", "print(rows, rows, rows, sep='\\n')"])
def test_large_values_share_a_step(sandbox, code):
    lines = sandbox.run(f"rows = list(range(5000))\n{code}", {}).output.splitlines()

    assert [json.loads(line)[0] for line in lines] == [0] * code.count("rows")


@pytest.mark.parametrize("value", ["[float('nan')] * 5000", "'[' * 9000", "[len] * 5000"])
def test_what_is_not_data_is_still_printed(sandbox, value):
    execution = sandbox.run(f"print({value})", {})

    assert (execution.error, execution.output[0]) == (None, "[")


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("from json import dumps\ndumps(price())", "default=str"),
        ("price() * 1.5", 'Decimal("1.5")'),
        ("import requests", "call_api"),
    ],
)
def test_a_common_slip_comes_with_its_cure(sandbox, code, advice):
    assert advice in sandbox.run(code, {"price": lambda: Decimal("1.10")}).error


def test_the_worker_ends_with_the_sandbox():
    with Sandbox(RunDeadline(60)) as sandbox:
        sandbox.run("1", {})
        pid = sandbox._session.worker_pid
        sandbox.run("final_answer(1)", {})

    with pytest.raises(ProcessLookupError):
        for _ in range(500):
            os.kill(pid, 0)
            time.sleep(0.01)
