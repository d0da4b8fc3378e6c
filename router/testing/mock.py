"""Serves a spec's sample replies on loopback, for `router mock`."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from router.catalog import Entry
from router.demo.wire import DemoReply, LoopbackServers, Request
from router.exact import exactjson
from router.facade.router import Router, services_of
from router.fakes.replies import reply_from_spec
from router.ingest.load.reader import locate
from router.model.errors import InvalidArguments
from router.testing.provider import path_values

_HEADER = "# Written by `router mock`, which replaces this file each time that it starts.\n"
_REAL_ACCESS = (
    "server",
    "origin",
    "credential",
    "auth",
    "oauth",
    "tls",
    "proxy",
    "signature",
    "allowed_environments",
    "pool",
)
"""The keys of a manifest or of its operations that lead to the real provider, or that belong to its account."""


@dataclass(frozen=True)
class Mock:
    """A running mock, with the manifest of an API that calls it."""

    origin: str
    manifest: dict[str, Any]
    entries: list[Entry]

    def write_manifest(self, file: Path) -> None:
        """Write the manifest. Only a file that a mock wrote is replaced."""
        hint = "Name another file with --manifest."
        try:
            if file.exists() and _HEADER.strip().encode() not in file.read_bytes()[:200]:
                raise InvalidArguments(f"{file} exists, and `router mock` did not write it.", hint=hint)
            file.write_text(_HEADER + yaml.safe_dump(self.manifest, sort_keys=False), encoding="utf-8")
        except OSError as error:
            raise InvalidArguments(f"{file} cannot be written: {error.strerror}.", hint=hint) from None


@contextmanager
def serve_mock(source: str, port: int = 0) -> Iterator[Mock]:
    """Serve one spec or manifest. It is read in a temporary home, so the user's own is left alone."""
    with tempfile.TemporaryDirectory(prefix="router-mock-") as home:
        Path(home, "router.toml").write_text('environment = "dev"\n[search]\nmodel = "none"\n', encoding="utf-8")
        with Router.open(home, variables=False) as router:
            if Path(source).is_dir():
                raise InvalidArguments(f"{source} is a folder.", hint="Name one spec or manifest in it.")
            router.onboard(source, infer=True)
            revision = services_of(router).catalog.current()
            entries = [entry for operation in router.operations() if (entry := revision.entry(operation.id))]
            if not entries:
                raise InvalidArguments(f"{source} has no operation to mock.", hint="Name a spec that has `paths`.")
            # The path /accounts/search is tried before /accounts/{id}.
            ordered = sorted(entries, key=lambda entry: entry.operation.path.count("{"))
            try:
                servers = LoopbackServers({"mock": partial(_answer, ordered)}, port)
            except OSError as error:
                hint = "Give another with --port, or 0 for a free one."
                raise InvalidArguments(f"Port {port} cannot be used: {error.strerror}.", hint=hint) from None
            with closing(servers):
                origin = servers.origin("mock")
                yield Mock(origin, _manifest(router.manifest(entries[0].operation.api), source, origin), entries)


def _answer(entries: list[Entry], request: Request) -> DemoReply:
    for entry in entries:
        operation = entry.written_spec
        if (
            operation.method == request.method
            and path_values(operation, request.path) is not None
            and operation.template.fixed_values().items() <= request.query.items()
        ):
            return reply_from_spec(entry, request)
    return DemoReply({"message": f"The spec has no operation {request.method} {request.path}."}, 404)


def _manifest(real: dict[str, Any], source: str, origin: str) -> dict[str, Any]:
    """Copy a manifest under another name, with the mock as its only server and with no credential."""
    manifest = _without_access(yaml.safe_load(exactjson.text(real)))
    manifest["operations"] = {name: _without_access(own) for name, own in manifest.get("operations", {}).items()}
    beside = locate(source)
    manifest["spec"] = locate(manifest["spec"], beside)
    if "overlays" in manifest:
        manifest["overlays"] = [locate(overlay, beside) for overlay in manifest["overlays"]]
    own = {"name": f"{real['name']}-mock", "server": origin, "credential": "none", "proxy": "none"}
    return own | {"allowed_environments": ["dev"]} | {key: value for key, value in manifest.items() if key != "name"}


def _without_access(entries: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in entries.items() if key not in _REAL_ACCESS}
