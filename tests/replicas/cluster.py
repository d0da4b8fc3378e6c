"""A PostgreSQL server and `router serve` processes, on loopback."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psycopg


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def until(condition, what):
    ends = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < ends, f"Gave up waiting for {what}."
        time.sleep(0.02)


class Postgres:
    def __init__(self, programs, folder):
        self.programs, self.folder = Path(programs), folder
        self.port, self.password = free_port(), secrets.token_hex(16)
        # PostgreSQL refuses to run as root.
        self.user = "nobody" if os.geteuid() == 0 else None

    def initialise(self):
        (self.folder / "password").write_text(self.password)
        if self.user:
            shutil.chown(self.folder, self.user)
        self._run(
            "initdb", "-U", "router", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "-N"
        )

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync=off"
        self._run("pg_ctl", "start", "--log", "server.log", "--wait", "--options", options)

    def crash(self):
        """No checkpoint is made, so the next start recovers from the write-ahead log."""
        self._run("pg_ctl", "stop", "--mode", "immediate")

    def url(self, name):
        return f"postgresql://router:{self.password}@127.0.0.1:{self.port}/{name}"

    def create(self, name):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def _run(self, program, *arguments):
        command = [self.programs / program, *arguments, "--pgdata", "data"]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, stdout=subprocess.DEVNULL)


@contextmanager
def running_postgres(programs):
    # Not pytest's folder, which the server's user may not enter.
    with tempfile.TemporaryDirectory(prefix="router-postgres.") as folder:
        server = Postgres(programs, Path(folder))
        server.initialise()
        server.start()
        try:
            yield server
        finally:
            with suppress(subprocess.CalledProcessError):
                server.crash()


def new_home(original, folder):
    """All that a replica is given: the settings and the keys."""
    shutil.copytree(original / "keys", folder / "keys")
    shutil.copy(original / "router.toml", folder)
    return folder


class Replica:
    def __init__(self, home):
        port, self.home, self.log = free_port(), home, home / "serve.log"
        command = [sys.executable, "-m", "router", "--home", home, "serve", "--port", str(port)]
        with self.log.open("wb") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=output)
        self.http = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, verify=False, timeout=60)

    def is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return self.http.get("/readyz").status_code == 200
        except httpx.TransportError:
            return False

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        self.kill()
        self.http.close()
