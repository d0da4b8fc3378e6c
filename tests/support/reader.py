"""Follows a guide or a skill as its reader would."""

import re
import shlex
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from router.cli import main
from router.testing.mock import serve_mock

DOCS = Path(__file__).parents[2] / "docs"
PRINTED_IDS = {
    "PROPOSAL_ID": r"review (?:show|approve) ([0-9a-f]{8,})",
    "APPROVAL_ID": r"approvals? (?:\w+ )?([0-9a-f-]{32,})",
    "RUN_ID": r"([0-9a-f-]{32,}) +flows/pay-if-funded",
    "CALL_ID": r"intent +\w+ .* ([0-9a-f-]{32,})",
}


class Reader:
    """Follows a guide: saves each block whose first line names a file, and runs the others."""

    def __init__(self, monkeypatch, capsys, origin):
        self.monkeypatch, self.capsys, self.origin = monkeypatch, capsys, origin
        self.said = ""

    def follow(self, guide):
        """Each guide gets a new terminal. Returns what was printed."""
        start, names = len(self.said), {}
        with self.monkeypatch.context() as self.terminal, ExitStack() as self.running:
            for language, text in re.findall(r"```(\w+)\n(.*?)```", (DOCS / guide).read_text("utf-8"), re.DOTALL):
                if language == "python":
                    exec(text, names)
                    self.said += self.capsys.readouterr().out
                elif language == "sh":
                    for line in text.replace("\\\n", " ").splitlines():
                        self.run(line)
                elif language == "text":
                    self.compare(text)
                else:
                    text = re.sub(r"server: https://\S+", f"server: {self.origin}\nallow_http: true", text)
                    Path(text.split()[1]).write_text(text)
        return self.said[start:]

    def run(self, line):
        for name, pattern in PRINTED_IDS.items():
            if name in line:
                line = line.replace(name, re.findall(pattern, self.said)[-1])
        match shlex.split(line, comments=True):
            case ["export", *pairs]:
                for pair in pairs:
                    self.terminal.setenv(*pair.split("=", 1))
            case ["echo", text, ">>", file]:
                Path(file).write_text(f"{Path(file).read_text()}{text}\n")
            case ["router", "mock", spec]:
                mock = self.running.enter_context(serve_mock(spec))
                mock.write_manifest(Path(f"{mock.manifest['name']}.yaml"))
            case ["router", *arguments, ">", file]:
                Path(file).write_text(self.command(arguments, 0))
            case ["router", *arguments]:
                self.command(arguments, int("exits with 1" in line))
            case _:
                pytest.fail(f"Cannot run: {line}")

    def command(self, arguments, status):
        self.terminal.setattr(sys, "argv", ["router", *arguments])
        with pytest.raises(SystemExit) as ended:
            main()
        output, errors = self.capsys.readouterr()
        self.said += output + errors
        assert (ended.value.code or 0) == status, f"{arguments}: {output}{errors}"
        return output

    def compare(self, shown):
        """An ellipsis stands for what differs between runs."""
        for line in shown.splitlines():
            assert re.search(".*".join(map(re.escape, line.strip().split("…"))), self.said), line
