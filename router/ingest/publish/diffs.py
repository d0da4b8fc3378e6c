"""Comparing two specs or versions, and what a difference would break."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from router.catalog import Catalog, Version
from router.config.access import is_url
from router.config.manifest import Manifest
from router.exact import exactjson
from router.inference import without_inferred_entries
from router.ingest.load import manifest_checks, ontologies, version_builder
from router.ingest.load.reader import locate
from router.ingest.load.sources import SourceParser
from router.ingest.publish import impact
from router.ingest.publish.comparison import ComparedVersion, Comparer, spec_changes
from router.ingest.publish.onboarding import Ingester
from router.ingest.publish.workflow_changes import broken_workflows
from router.model.changes import Change, Diff, Impact, Item
from router.model.errors import NotFound, did_you_mean
from router.model.vocabulary import Vocabulary

_NUMBERED = re.compile(r"(.+)@([0-9]{1,9})")


@dataclass(frozen=True)
class _DiffOperand:
    """What one argument of a diff stands for."""

    side: ComparedVersion
    has_manifest: bool = True
    version: Version | None = None
    """The stored version that it is; for a file, the served one that it describes."""


def diff(ingester: Ingester, old: str | os.PathLike[str], new: str | os.PathLike[str]) -> Diff:
    """Compare two specs, manifests or stored versions."""
    before, after = _operand(ingester, old), _operand(ingester, new)
    if before.has_manifest and after.has_manifest:
        comparer = Comparer(ingester.catalog, ingester.settings.environment)
        changes = comparer.changes(
            _in_force(ingester, _keyed(before.side)), _in_force(ingester, _keyed(after.side, before.side))
        )
    else:
        changes = spec_changes(before.side.spec, after.side.spec)
    if not (before.has_manifest or before.version):
        return Diff(changes=tuple(changes))
    side = before.side
    if before.version and not before.has_manifest:
        side = replace(side, manifest=before.version.manifest)
    return Diff(changes=tuple(changes), impact=_impact(ingester, side, after.side, before.version, changes))


def with_impact(ingester: Ingester, item: Item, before: int | None, after: int | None) -> Item:
    """Add to a proposal's item what it would break. `before` and `after` are ids of stored versions."""
    if before is None:
        return item
    catalog = ingester.catalog
    version = catalog.versions.get(before)
    new = ComparedVersion.of(catalog.versions.get(after), catalog) if after else None
    return replace(item, impact=_impact(ingester, ComparedVersion.of(version, catalog), new, version, item.changes))


def is_source(given: str | os.PathLike[str]) -> bool:
    """Whether it is a file or URL, and no name in the catalog. A folder may well be called as its API is."""
    return not isinstance(given, str) or is_url(given) or "/" in given or os.path.isfile(given)  # noqa: PTH113


def _operand(ingester: Ingester, given: str | os.PathLike[str]) -> _DiffOperand:
    if not is_source(given):
        version = stored_version(ingester.catalog, str(given))
        return _DiffOperand(ComparedVersion.of(version, ingester.catalog), version=version)
    source = SourceParser(ingester.new_reader(), ingester.known_apis()).load(locate(given))
    spec, current = version_builder.spec_of(source), ingester.catalog.current()
    side = ComparedVersion(spec, source.manifest, version_builder.relative_server_base(source, spec.operations()))
    if source.location != source.spec_location:
        return _DiffOperand(side, version=current.version(source.manifest.name))
    spec_hash = exactjson.plain_hash(source.document) if current.number else None
    same = [stored for stored in current.versions() if stored.spec_hash == spec_hash]
    served = min(same, key=lambda stored: stored.api != source.manifest.name, default=None)
    return _DiffOperand(side, has_manifest=False, version=served)


def stored_version(catalog: Catalog, given: str) -> Version:
    """Look up `api@number`. A bare name is the version that is served, or else the newest."""
    numbered, current = _NUMBERED.fullmatch(given), catalog.current()
    api = numbered[1] if numbered else given
    if not (versions := catalog.stored(api)):
        message = f"There is no file {given!r}, and no API named {api!r}.{did_you_mean(api, current.members)}"
        raise NotFound(message, hint="Name a spec or manifest, or an API that `router apis` lists.")
    if not numbered:
        return current.version(api) or versions[-1]
    if found := next((stored for stored in versions if stored.number == int(numbered[2])), None):
        return found
    raise NotFound(f"{api} has no version {numbered[2]}.", hint=f"`router versions {api}` lists them.")


def _keyed(side: ComparedVersion, earlier: ComparedVersion | None = None) -> ComparedVersion:
    """Key the manifest's entries as a stored one's are. An entry that lost its operation is kept unchanged."""
    addresses: dict[str, str] = {}
    for compared in filter(None, (earlier, side)):
        addresses |= manifest_checks.address_by_key(side.manifest, compared.spec.operations())
    entries = {addresses.get(key, key): config for key, config in side.manifest.operations.items()}
    manifest: Manifest = side.manifest.model_copy(update={"operations": entries}) if entries else side.manifest
    return replace(side, manifest=manifest)


def _in_force(ingester: Ingester, side: ComparedVersion) -> ComparedVersion:
    """Give a file's manifest the entries that onboarding would infer. A stored version has them already."""
    if side.number is not None or not side.manifest.infer:
        return side
    operations, vocabulary = side.spec.operations(), _vocabulary(ingester)
    manifest, _ = version_builder.inferred_manifest(side.manifest, side.spec, operations, vocabulary, ingester.settings)
    return replace(side, manifest=manifest)


def _vocabulary(ingester: Ingester) -> Vocabulary:
    current = ingester.catalog.current()
    return current.vocabulary if current.number else ontologies.for_onboarding(ingester.home, current).vocabulary


def _impact(
    ingester: Ingester,
    old: ComparedVersion,
    new: ComparedVersion | None,
    version: Version | None,
    changes: Sequence[Change],
) -> Impact:
    if new and new.manifest.infer:
        # Inferred entries are worked out again for the new spec, and the changes show any that differ.
        old = replace(old, manifest=without_inferred_entries(old.manifest))
    broken = impact.broken_entries(_keyed(old).manifest, old.spec, new.spec if new else None, _vocabulary(ingester))
    if new and old.number is None:
        broken += impact.stale_keys(old.manifest, old.spec, new.spec)
    called = [listing.operation for listing in ingester.catalog.versions.listings(version)] if version else []
    found = broken_workflows(ingester.catalog.current(), version.api, changes) if version else Impact()
    agents = impact.affected_agents(ingester.database, called, changes)
    return replace(found, broken=(*found.broken, *broken), agents=agents)
