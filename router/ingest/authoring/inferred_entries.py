"""Lists a manifest's inferred entries, and writes a person's verdict on them into its text."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from router.config.manifest import Manifest
from router.exact import exactjson
from router.inference import without_inferred_entries
from router.inference.api import WHOLE_API
from router.ingest.authoring.manifest_edits import with_blocks
from router.ingest.authoring.manifest_text import manifest_data
from router.ingest.publish.inferred_changes import ManifestKeys, group_of
from router.model.changes import INFERRED_GROUPS
from router.model.errors import Conflict


@dataclass(frozen=True, kw_only=True)
class InferredEntry:
    """An entry that the router worked out from the spec."""

    id: str
    """A hash that includes the value, so accepting or rejecting it cannot apply to a value that has changed since."""
    operation: str | None
    """`METHOD path`, or None for the whole API."""
    key: str
    value: Any
    group: str
    evidence: str


def inferred_entries(manifest: Manifest) -> list[InferredEntry]:
    """List the entries by group, with those that can do most harm first."""
    data, groups = manifest_data(manifest), list(INFERRED_GROUPS.values())
    entries = [
        InferredEntry(
            id=exactjson.content_hash([address, key, value := ManifestKeys(_keys_at(data, address), keys).value(key)])[
                :16
            ],
            operation=address or None,
            key=key,
            value=value,
            group=group_of(key),
            evidence=evidence,
        )
        for address, keys in manifest.evidence.items()
        for key, evidence in keys.items()
    ]
    return sorted(entries, key=lambda entry: groups.index(entry.group))


def accepted_keys(old: Manifest, new: Manifest) -> list[str]:
    """List the keys that were inferred somewhere in `old`, and are written there in `new` with the same value."""
    written = manifest_data(without_inferred_entries(new))
    same = (
        entry.key
        for entry in inferred_entries(old)
        if ManifestKeys(_keys_at(written, entry.operation or WHOLE_API), {}).value(entry.key) == entry.value
    )
    return list(dict.fromkeys(same))


def with_verdict(text: str, manifest: Manifest, ids: Collection[str], *, accept: bool) -> str:
    """Return the text that `manifest` was built from, with these entries written out or named under `not_inferred`."""
    chosen = [entry for entry in inferred_entries(manifest) if entry.id in ids]
    if len(chosen) < len(set(ids)):
        raise Conflict("An entry that you chose is no longer inferred as you saw it.", hint="Read the entries again.")
    before, after = (manifest_data(without_inferred_entries(manifest)) for _ in range(2))
    for entry in chosen:
        keys, (name, _, member) = _keys_at(after, entry.operation or WHOLE_API), entry.key.partition(".")
        if not accept:
            keys["not_inferred"] = [*keys.get("not_inferred", ()), entry.key]
        else:
            keys[name] = {**keys.get(name, {}), member: entry.value} if member else entry.value
    return with_blocks(text, {key: value for key, value in after.items() if before.get(key) != value})


def _keys_at(data: dict[str, Any], address: str) -> dict[str, Any]:
    return data if address == WHOLE_API else data.setdefault("operations", {}).setdefault(address, {})
