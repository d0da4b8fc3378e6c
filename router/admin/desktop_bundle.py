"""Builds a desktop bundle (`.mcpb`): a zip file from which an MCP client installs the router and starts it.

The bundle is a uv project. It carries the installed package as a wheel, since no registry has it.
The dependencies have compiled parts for each platform, so uv fetches them, from the index that it is set up to use.
"""

import hashlib
import io
import json
import re
import sys
from base64 import urlsafe_b64encode
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from router.runtime.resources import PACKAGE, shipped

_NAME = "kg-api-router"
_ENTRY_POINT = "start.py"
_START = "from router.cli.desktop import start\n\nstart()\n"
_WHEEL = "Wheel-Version: 1.0\nGenerator: router mcp-bundle\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
_PYTHON = f">={sys.version_info.major}.{sys.version_info.minor}"
"""The pinned dependencies are known to support this Python, and may not support an older one."""

QUESTIONS: Mapping[str, Mapping[str, Any]] = {
    "url": {
        "type": "string",
        "title": "Router address",
        "description": "The address of a served router, such as https://router.example.com. Leave it empty for a home.",
    },
    "key": {
        "type": "string",
        "title": "Key",
        "description": "Your key for that router. It needs `agent` access.",
        "sensitive": True,
    },
    "ca": {
        "type": "file",
        "title": "Certificate authority",
        "description": "A PEM file. It is needed only if a private authority signed the router's certificate.",
    },
    "home": {
        "type": "directory",
        "title": "Local home",
        "description": "In place of an address and a key: the folder of a router on this computer.",
    },
}
"""What the client asks its user at install time."""


def variable_for(question: str) -> str:
    """Return the name of the environment variable that holds the answer to a question."""
    return f"ROUTER_BUNDLE_{question.upper()}"


def build(url: str = "") -> bytes:
    """Return the bundle. `url` is offered as the router's address at install time."""
    installed = metadata.distribution(_NAME)
    stem = f"{_NAME.replace('-', '_')}-{installed.version}"
    wheel = f"{stem}-py3-none-any.whl"
    return _zipped(
        {
            "manifest.json": json.dumps(_manifest(installed, url), indent=2).encode(),
            "pyproject.toml": _project(installed.version, wheel).encode(),
            _ENTRY_POINT: _START.encode(),
            wheel: _wheel(installed, f"{stem}.dist-info"),
        }
    )


def _manifest(installed: metadata.Distribution, url: str) -> dict[str, Any]:
    return {
        "manifest_version": "0.4",
        "name": _NAME,
        "display_name": "API router",
        "version": installed.version,
        "description": installed.metadata["Summary"],
        "author": {"name": _NAME},
        "server": {
            "type": "uv",
            "entry_point": _ENTRY_POINT,
            "mcp_config": {
                "command": "uv",
                "args": ["run", "--directory", "${__dirname}", _ENTRY_POINT],
                "env": {variable_for(name): f"${{user_config.{name}}}" for name in QUESTIONS},
            },
        },
        "tools_generated": True,
        "compatibility": {"runtimes": {"python": _PYTHON}},
        "user_config": {
            name: {**question, "required": False, "default": url if name == "url" else ""}
            for name, question in QUESTIONS.items()
        },
    }


def _project(version: str, wheel: str) -> str:
    return f"""\
[project]
name = "{_NAME}-bundle"
version = "{version}"
requires-python = "{_PYTHON}"
dependencies = ["{_NAME}[server]=={version}"]

[tool.uv]
package = false
constraint-dependencies = {json.dumps(_pins(), indent=2)}

[tool.uv.sources]
{_NAME} = {{ path = "{wheel}" }}
"""


def _pins() -> list[str]:
    """Pin each installed package that the router may need, directly or not, to the version that is installed."""
    versions: dict[str, str] = {}
    waiting = [_NAME]
    while waiting:
        name = re.sub(r"[-_.]+", "-", waiting.pop()).lower()
        if name not in versions:
            with suppress(metadata.PackageNotFoundError):
                found = metadata.distribution(name)
                # A local suffix, as in `1.0+cpu`, names a build that other platforms lack.
                versions[name] = found.version.partition("+")[0]
                waiting += [re.split(r"[^\w.-]", requirement)[0] for requirement in found.requires or ()]
    return [f"{name}=={version}" for name, version in sorted(versions.items()) if name != _NAME]


def _wheel(installed: metadata.Distribution, info: str) -> bytes:
    """Pack the installed package into a wheel again, since an installer does not keep the file."""
    files = dict(_files(PACKAGE, "router"))
    for folder in ("ontology", "specs", "migrations"):
        files.update(_files(shipped(folder), f"router/_data/{folder}"))
    for name in ("METADATA", "entry_points.txt"):
        files[f"{info}/{name}"] = (installed.read_text(name) or "").encode()
    files[f"{info}/WHEEL"] = _WHEEL.encode()
    record = [f'"{name}",sha256={_digest(content)},{len(content)}\n' for name, content in files.items()]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    return _zipped(files)


def _files(folder: Path, prefix: str) -> Iterator[tuple[str, bytes]]:
    """Yield a folder's files, without bytecode and without anything hidden, such as a home or a `.env` file."""
    for file in sorted(folder.rglob("*")):
        within = file.relative_to(folder)
        if file.is_file() and not any(part.startswith(".") or part == "__pycache__" for part in within.parts):
            yield f"{prefix}/{within.as_posix()}", file.read_bytes()


def _digest(content: bytes) -> str:
    return urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")


def _zipped(files: Mapping[str, bytes]) -> bytes:
    """Return a zip file whose entries have a fixed date, so that one installation always gives the same bytes."""
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            entry = ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, ZIP_DEFLATED)
    return buffer.getvalue()
