"""Describes a change to the catalog as a list of differences, for a person to review."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from router.catalog import Catalog, Version
from router.catalog.ids import address_of, first_names, identity_of
from router.catalog.proposals import Moves
from router.config.manifest import Manifest
from router.exact import exactjson
from router.formats import format_of
from router.inference.api import WHOLE_API
from router.inference.manifests import keys_by_address
from router.ingest.load.ontologies import ADDED, LOCAL
from router.ingest.publish.impact import successors_of
from router.ingest.publish.inferred_changes import Additions, ManifestKeys, inferred_changes
from router.ingest.publish.personal_changes import personal_changes
from router.ingest.publish.workflow_changes import body_changes, broken_workflows
from router.model.changes import INFERRED_GROUPS, LEVELS, Change, CredentialGrant, Item
from router.openapi import Spec, diff

_LOCATIONS = ("spec", "root", "overlays")
_LONGEST_PATCH = 20_000
_FileKind = Literal["policies", "limits", "ontology"]
_FILE_KINDS: dict[str, _FileKind] = {"policy_hash": "policies", "limits_hash": "limits", "ontology_hash": "ontology"}


@dataclass(frozen=True)
class ComparedVersion:
    """One side of a comparison: a spec and its manifest, stored or not."""

    spec: Spec
    manifest: Manifest
    served_from: str | None = None
    number: int | None = None

    @classmethod
    def of(cls, version: Version, catalog: Catalog) -> Self:
        return cls(catalog.versions.spec(version.spec_hash), version.manifest, version.served_from, version.number)


@dataclass(frozen=True)
class Comparer:
    """Compares versions and documents, and rates each difference as breaking, in need of review, or safe."""

    catalog: Catalog
    environment: str

    def items(self, moves: Moves) -> tuple[Item, ...]:
        found = [self.api_item(api, *map(self.side, pair)) for api, pair in moves.versions.items()]
        found = [with_grants(item, moves.grants.get(item.name, ())) for item in found]
        for column, kind in _FILE_KINDS.items():
            if pair := moves.documents.get(column):
                found.append(files_item(kind, *(self.catalog.versions.document(key) if key else {} for key in pair)))
        return ordered(found)

    def side(self, version_id: int | None) -> ComparedVersion | None:
        return ComparedVersion.of(self.catalog.versions.get(version_id), self.catalog) if version_id else None

    def api_item(self, api: str, old: ComparedVersion | None, new: ComparedVersion | None) -> Item:
        if new is None:
            changes = [Change(level="breaking", operation=None, message="The API is retired.")]
        elif old is None:
            text = f"A new API of {len(new.spec.operations())} operation(s), at {', '.join(self._servers(new)) or '?'}."
            changes = _in_order([Change(level="review", operation=None, message=text), *_manifest_changes(None, new)])
            changes += body_changes(None, new.spec)
        else:
            changes = self.changes(old, new)
        impact = broken_workflows(self.catalog.current(), api, changes)
        return Item(
            kind="api",
            name=api,
            before=old.number if old else None,
            after=new.number if new else None,
            level=changes[0].level if changes else "safe",
            changes=tuple(changes),
            impact=impact if impact.workflows else None,
        )

    def workflow_warning(self, api: str, version_id: int | None) -> str:
        """Name the workflows, if any, that this version would break. None stands for a retirement."""
        revision = self.catalog.current()
        used = (name for workflow in revision.workflows for name in revision.steps_of(workflow))
        if revision.members.get(api) in (None, version_id) or not any(name.startswith(f"{api}/") for name in used):
            return ""
        impact = self.api_item(api, self.side(revision.members[api]), self.side(version_id)).impact
        return f"It breaks these workflows: {', '.join(impact.workflows)}." if impact else ""

    def format_warning(self, serving_id: int | None, version_id: int) -> str:
        """Say why the API's format wants a person to see this change, if it does."""
        versions = self.catalog.versions
        name = versions.get(version_id).manifest.format if serving_id else None
        if not (serving_id and name and name == versions.get(serving_id).manifest.format):
            return ""
        old, new = (versions.spec(versions.get(one).spec_hash) for one in (serving_id, version_id))
        return format_of(new).held_for_review(old, new)

    def changes(self, old: ComparedVersion, new: ComparedVersion) -> list[Change]:
        """Return the changes to the spec and to the manifest, breaking ones first."""
        changes = [*spec_changes(old.spec, new.spec), *_manifest_changes(old, new)]
        if new.manifest.personal or any(entry.personal for entry in new.manifest.operations.values()):
            changes += personal_changes(old.spec, new.spec, new.manifest, _moved(old.spec, new.spec))
        if added := [url for url in self._servers(new) if url not in self._servers(old)]:
            changes.append(Change(level="review", operation=None, message=f"Calls would go to {', '.join(added)}."))
        return _in_order(changes)

    def _servers(self, side: ComparedVersion) -> list[str]:
        manifest = side.manifest
        # Operations with the same servers and no entry of their own share an address, so one stands for all.
        distinct = {(op.servers, address_of(op) in manifest.operations and op.key): op for op in side.spec.operations()}
        configured = ((manifest.config_for(op.method, op.path), op.servers) for op in distinct.values())
        urls = {config.address(self.environment, servers, side.served_from) for config, servers in configured}
        return sorted(url for url in urls if url)


def with_grants(item: Item, grants: Sequence[CredentialGrant]) -> Item:
    """Tell the reviewer, ahead of the other changes of that level, which secrets their approval sends where."""
    if not grants:
        return item
    messages = (f"It requests a grant: the secret `{one.credential}` is sent to `{one.origin}`." for one in grants)
    changes = _in_order([*(Change(level="review", operation=None, message=text) for text in messages), *item.changes])
    return replace(item, level=changes[0].level, changes=tuple(changes))


def spec_changes(old: Spec, new: Spec) -> list[Change]:
    if (kind := format_of(new)) is not format_of(old):
        return [Change(level="breaking", operation=None, message="The API has another format."), *diff(old, new)]
    return _in_order([*kind.diff(old, new), *body_changes(old, new)])


def _in_order(changes: list[Change]) -> list[Change]:
    groups = [None, *INFERRED_GROUPS.values()]
    return sorted(changes, key=lambda change: (LEVELS.index(change.level), groups.index(change.inferred)))


def ordered(items: list[Item]) -> tuple[Item, ...]:
    return tuple(sorted(items, key=lambda item: (LEVELS.index(item.level), item.kind, item.name)))


def files_item(kind: _FileKind, old: Mapping[str, str], new: Mapping[str, str]) -> Item:
    changes = []
    if kind == "policies" and old and not new:
        message = "No rule is left, so dev permits everything and any other environment nothing."
        changes.append(Change(level="breaking", operation=None, message=message))
    if kind == "limits" and old and not new:
        message = "No limit is left in the catalog, so only those in router.toml apply."
        changes.append(Change(level="breaking", operation=None, message=message))
    for name in sorted(old.keys() | new.keys()):
        shipped = kind == "ontology" and not name.startswith((LOCAL, ADDED))
        if old.get(name) != new.get(name):
            lines = difflib.unified_diff(old.get(name, "").splitlines(), new.get(name, "").splitlines(), lineterm="")
            patch = "" if shipped else "\n".join(list(lines)[2:])
            if len(patch) > _LONGEST_PATCH and kind == "ontology":
                patch = f"{patch[:_LONGEST_PATCH]}\n[{len(patch) - _LONGEST_PATCH:,} more characters]"
            message = "The ontology that ships with this release is loaded." if shipped else f"{name}:\n{patch}"
            changes.append(Change(level="review", operation=None, message=message))
    level = changes[0].level if changes else "safe"
    return Item(kind=kind, name=kind, level=level, changes=tuple(dict.fromkeys(changes)))


def _manifest_changes(old: ComparedVersion | None, new: ComparedVersion) -> Iterator[Change]:
    """Yield the manifest's changes. No written one is safe, since it may affect servers, credentials or limits."""
    before = _entries(old.manifest) if old else {WHOLE_API: ManifestKeys({"name": new.manifest.name}, {})}
    after, absent = _entries(new.manifest), ManifestKeys({}, {})
    shared = before.pop(WHOLE_API), after.pop(WHOLE_API)
    moved = _moved(old.spec, new.spec) if old and (before or after) else {}
    additions = _additions(old.spec, new.spec, moved) if old and new.manifest.evidence else Additions()
    yield from _entry_changes(None, *shared, additions)
    # An entry that still has its old address did not change: the impact report says that its key is stale.
    pairs = {was: now for was, now in moved.items() if now in after or was not in after}
    for address in sorted(before.keys() | pairs.keys()):
        successor = after.pop(pairs.get(address, address), absent)
        yield from _entry_changes(address, before.get(address, absent), successor, additions)
    for address in sorted(after):
        yield from _entry_changes(address, absent, after[address], additions)


def _entries(manifest: Manifest) -> dict[str, ManifestKeys]:
    levels = keys_by_address(manifest)
    return {address: ManifestKeys(keys, manifest.evidence.get(address, {})) for address, keys in levels.items()}


def _additions(old: Spec, new: Spec, moved: Mapping[str, str]) -> Additions:
    known, operations = {*map(address_of, old.operations()), *moved.values()}, new.operations()
    names = first_names([identity_of(operation) for operation in operations])
    added = {address_of(op): name for op, name in zip(operations, names, strict=True) if address_of(op) not in known}
    return Additions(added.keys(), set(added.values()), [op for op in operations if address_of(op) in known])


def _entry_changes(
    operation: str | None, before: ManifestKeys, after: ManifestKeys, additions: Additions
) -> Iterator[Change]:
    inferred = before.evidence.keys() | after.evidence.keys()
    yield from _key_changes(operation, before.without(inferred), after.without(inferred))
    yield from inferred_changes(operation, before, after, additions)


def _moved(old: Spec, new: Spec) -> dict[str, str]:
    """Map the old address to the new for each operation that moved and keeps its id."""
    successors = successors_of(old.operations(), new.operations())
    return {was: now for was, successor in successors.items() if (now := address_of(successor)) != was}


def _key_changes(operation: str | None, before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[Change]:
    for key in sorted((before.keys() | after.keys()) - set(_LOCATIONS)):
        if before.get(key) != after.get(key):
            was = f", and was {exactjson.text(before[key])}" if key in before else ""
            now = exactjson.text(after[key]) if key in after else "removed"
            lost = key == "provides" and before.get(key, {}).keys() - after.get(key, {}).keys()
            message = f"The manifest's `{key}` is {now}{was}."
            yield Change(level="breaking" if lost else "review", operation=operation, message=message)
