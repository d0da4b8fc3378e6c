"""Runs the rules of inference over one API, and makes its manifest from what they find."""

import hashlib
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any, Protocol

from router.config.manifest import Manifest
from router.formats import OPENAPI, format_of
from router.inference.api import WHOLE_API, Api, Inferred, discard
from router.inference.effects import infer_effects
from router.inference.facts import infer_facts
from router.inference.needs import infer_needs
from router.inference.packs import infer_from_packs
from router.inference.pagination import infer_pagination
from router.inference.personal import infer_personal
from router.inference.provides import infer_provides
from router.inference.requests import infer_requests

_RULES: list[Callable[[Api], Iterable[Inferred]]] = [
    infer_from_packs,
    infer_requests,
    infer_effects,
    infer_pagination,
    infer_needs,
    infer_facts,
    infer_personal,
    infer_provides,
]
"""Each rule sees what those before it found, and the first to give an entry wins."""
_ONLY_FOR_OPENAPI = (infer_from_packs, infer_requests, infer_effects, infer_pagination)
"""Another format says itself what reads and how lists continue, and its arguments are no part of a URL."""


class Checker(Protocol):
    """Says why an entry would be refused if a person had written it."""

    def problem(self, entry: Inferred) -> str | None: ...

    def mapping_problem(self, entry: Inferred) -> str | None: ...


def with_inferred_entries(api: Api, checker: Checker) -> tuple[Manifest, list[str]]:
    """Return the manifest with the entries that can be worked out from the spec, and why any was left out.

    An entry that fails its checks is never seen by a later rule, so nothing comes to depend on it.
    """
    problems, mappings = [], []
    for rule in _RULES:
        if rule in _ONLY_FOR_OPENAPI and format_of(api.spec) is not OPENAPI:
            continue
        for inferred in rule(api):
            if not api.is_open(inferred.address, inferred.key):
                continue
            if problem := checker.problem(inferred):
                problems.append(_left_out(inferred, problem))
                continue
            api.add(inferred)
            if inferred.key.partition(".")[0] == "provides":
                mappings.append(inferred)
    for inferred in mappings:
        if problem := checker.mapping_problem(inferred):
            problems.append(_left_out(inferred, problem))
            api.remove(inferred)
    return _manifest_of(api.entries, evidence=api.evidence), problems


def without_inferred_entries(manifest: Manifest) -> Manifest:
    """Return a stored manifest as it was written."""
    if "evidence" not in manifest.model_fields_set:
        return manifest
    entries = keys_by_address(manifest)
    for address, keys in manifest.evidence.items():
        for key in reversed(keys):
            discard(entries, address, key)
    return _manifest_of(entries)


@cache
def rules_fingerprint() -> str:
    """Return a hash that changes with the rules and the shipped packs, so that a sync knows to infer again."""
    files = sorted(file for file in Path(__file__).parent.rglob("*") if file.is_file() and file.suffix != ".pyc")
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def keys_by_address(manifest: Manifest) -> dict[str, dict[str, Any]]:
    """Return the keys of the whole API and those of each operation, without the evidence."""
    shared = manifest.model_dump(exclude_unset=True, exclude={"evidence"})
    return {WHOLE_API: shared, **shared.pop("operations", {})}


def _manifest_of(entries: dict[str, dict[str, Any]], **more: Any) -> Manifest:
    operations = {address: keys for address, keys in entries.items() if address != WHOLE_API}
    return Manifest.model_validate(entries[WHOLE_API] | ({"operations": operations} if operations else {}) | more)


def _left_out(inferred: Inferred, problem: str) -> str:
    return f"`{inferred.key}` of {inferred.address or 'the API'}: {problem}"
