"""Writes manifests as YAML, escaping a spec's text so that it stays inside its value or comment."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from router.catalog import Version
from router.catalog.versions import bound_name
from router.config.access import is_url
from router.config.manifest import Manifest
from router.exact import exactjson
from router.inference.api import WHOLE_API
from router.ingest.load.reader import locate
from router.openapi import Spec

_YAML_KEYWORDS = ("true", "false", "null", "yes", "no", "on", "off")
_HEAD = "# The manifest in force. An entry under a comment was inferred, and the comment is its evidence."

Comments = Mapping[tuple[str, ...], str]
"""By the keys that lead to a value, the comment to put above it."""


def manifest_data(manifest: Manifest) -> dict[str, Any]:
    """Return a manifest as plain data, with its inferred entries and without their evidence."""
    data: dict[str, Any] = exactjson.plain(manifest.model_dump(exclude_unset=True, exclude={"evidence"}))
    return data


def manifest_text(version: Version, spec: Spec) -> str:
    """Return a version's manifest as YAML that onboards from any folder, with the evidence as comments."""
    data = manifest_data(version.manifest)
    if is_url(version.source) or Path(version.source).is_absolute():
        data |= {key: locate(data[key], version.source) for key in ("spec", "root") if data.get(key)}
        if "overlays" in data:
            data["overlays"] = [locate(overlay, version.source) for overlay in data["overlays"]]
    if "bind" in data:
        # A folder's defaults may bind what this spec lacks, which a manifest of its own may not.
        operations = spec.operations()
        used = [name for name in data["bind"] if any(bound_name(operation, name) for operation in operations)]
        data["bind"] = {name: data["bind"][name] for name in used}
    comments = {
        (*(() if address == WHOLE_API else ("operations", address)), *key.split(".", 1)): evidence
        for address, keys in version.manifest.evidence.items()
        for key, evidence in keys.items()
    }
    ordered = {
        key: data[key] for key in sorted(data, key=lambda key: (key not in ("name", "spec"), key == "operations"))
    }
    return "\n".join([*([_HEAD] if comments else []), *yaml_lines(ordered, comments), ""])


def yaml_lines(keys: Mapping[str, Any], comments: Comments | None = None, above: tuple[str, ...] = ()) -> Iterator[str]:
    """Yield YAML lines. Each value and each comment stays on its line."""
    indent = "  " * len(above)
    for key, value in keys.items():
        if comment := (comments or {}).get((*above, key)):
            yield indent + comment_line(comment)
        if isinstance(value, Mapping) and value:
            yield f"{indent}{_scalar(key)}:"
            yield from yaml_lines(value, comments, (*above, key))
        else:
            yield f"{indent}{_scalar(key)}: {_scalar(value)}"


def comment_line(text: str) -> str:
    return f"# {_printable(' '.join(text.split()))}"


def _scalar(value: Any) -> str:
    is_plain = isinstance(value, str) and re.fullmatch(r"[A-Za-z](?:[\w ./:-]*[\w/])?", value, re.ASCII)
    if is_plain and value.lower() not in _YAML_KEYWORDS and ": " not in value:
        return str(value)
    return _printable(exactjson.text(value))


def _printable(text: str) -> str:
    """Escape what YAML would refuse or read as a line break."""
    return text if text.isprintable() else "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in text)
