"""Prism, an independent OpenAPI validator, as a mock server on loopback."""

import re
import socket
import subprocess
import time

# Prism's status cannot be the verdict: it also fails valid requests when it cannot make up a reply.
_PASSED = "The request passed the validation rules"
_REPLIED = re.compile(r'> Responding with "|Request terminated with error.*\n')
_COMPLAINT = re.compile(r"(?:error|warning)\s+((?:Request|Violation: request).*)")


class Prism:
    def __init__(self, program, spec, log):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        self._command = [
            program,
            "mock",
            "--host",
            "127.0.0.1",
            "--port",
            str(port),
            "--multiprocess=false",
            spec,
        ]
        self._log = log

    def __enter__(self):
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(self._command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self._reader = self._log.open(encoding="utf-8", errors="replace")
        try:
            self._read_until(re.compile("Prism is listening"), timeout_s=180)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        self._process.kill()
        self._process.wait()
        self._reader.close()

    def objections(self):
        """Why Prism rejected the request just sent; empty only if it said that the request is valid."""
        text = self._read_until(_REPLIED, timeout_s=30)
        assert text.count("Request received") == 1, text
        accepted = _PASSED in text and "NOT_ACCEPTABLE" not in text
        return [] if accepted else _COMPLAINT.findall(text) or [text]

    def _read_until(self, pattern, *, timeout_s):
        text, ends = "", time.monotonic() + timeout_s
        while not pattern.search(text := text + self._reader.read()):
            assert self._process.poll() is None and time.monotonic() < ends, f"Prism stopped at:\n{text[-2000:]}"
            time.sleep(0.005)
        return text
