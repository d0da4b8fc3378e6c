"""A real Vault in development mode, on loopback."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

_INSTALLED = Path(__file__).parents[2] / ".tools/vault/bin"
PROGRAM = os.environ.get("ROUTER_TEST_VAULT") or shutil.which("vault", path=_INSTALLED) or shutil.which("vault")
ROOT_TOKEN = "root-token-of-the-tests"


class Vault:
    def __init__(self, client):
        self.address = str(client.base_url).removesuffix("/v1/")
        self._client = client

    def get(self, path):
        return self._client.get(path).raise_for_status().json()

    def post(self, path, **body):
        answer = self._client.post(path, json=body).raise_for_status()
        return answer.json() if answer.content else None

    def put(self, path, **values):
        self.post(f"secret/data/{path}", data=values)


@contextmanager
def running_vault(folder):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [PROGRAM, "server", "-dev", "-dev-no-store-token", f"-dev-listen-address={address}"]
    # Without the last variable, a driver built into Vault may probe cloud metadata addresses.
    environment = {
        "HOME": str(folder),
        "PATH": os.defpath,
        "VAULT_DEV_ROOT_TOKEN_ID": ROOT_TOKEN,
        "SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true",
    }
    log, headers = folder / "vault.log", {"X-Vault-Token": ROOT_TOKEN}
    with (
        log.open("wb") as output,
        subprocess.Popen(command, env=environment, cwd=folder, stdout=output, stderr=output) as server,
        httpx.Client(base_url=f"http://{address}/v1/", headers=headers, trust_env=False, timeout=30) as client,
    ):
        try:
            _await_ready(server, Vault(client), log)
            yield Vault(client)
        finally:
            server.kill()


def _await_ready(server, vault, log):
    ends = time.monotonic() + 90
    while server.poll() is None and time.monotonic() < ends:
        # Nothing is sent until it says that the port is its own.
        if b"Root Token" in log.read_bytes():
            with suppress(httpx.HTTPError):
                return vault.put("ready", ready="yes")
        time.sleep(0.05)
    raise RuntimeError(f"Vault did not start:\n{log.read_text()}")
