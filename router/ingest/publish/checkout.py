"""`apply`: make the catalog match a checkout of manifests, policies, limits and ontology."""

import os
import subprocess
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from router.catalog import Revision, ids, writing
from router.config import limit_file
from router.config.settings import DEV
from router.controls.mismatches import unmatched_limits
from router.exact import exactjson
from router.graph import ontology
from router.ingest.load import ontologies
from router.ingest.load.loader import Loader, empty_folder_error, is_folder
from router.ingest.load.passed_over import FolderReport
from router.ingest.load.reader import locate, shown
from router.ingest.publish.comparison import ComparedVersion, Comparer, files_item, ordered
from router.ingest.publish.onboarding import Ingester
from router.ingest.publish.publisher import ChangeRequest
from router.model.changes import Item, Submission
from router.model.errors import InvalidArguments, InvalidSpec, plural
from router.model.results import Progress
from router.openapi import Spec
from router.policy import mismatches, rules

_ERRORS_SHOWN = 10
_WARNINGS_SHOWN = 5
_APPLIED_SUFFIXES = (".json", ".yaml", ".yml", ".cedar", ".ttl", limit_file.NAME)


def apply(
    ingester: Ingester, source: str | os.PathLike[str], *, check: bool, actor: str | None, progress: Progress | None
) -> Submission:
    """Submit a folder as the whole catalog. One faulty file stops it, since an API left out would be retired."""
    location, revision = locate(source), ingester.catalog.current()
    if not is_folder(location):
        raise InvalidArguments(f"{shown(location)} is not a folder.", hint="Name the folder that holds the manifests.")
    folder, comparer = Path(location), ingester.publisher.comparer
    new_ontology = ontologies.with_shipped(ontology.read_files(folder, ontologies.ADDED))
    policies = rules.read_files(folder, may_be_empty=True)
    parsed, limits = rules.parse(policies), limit_file.read_in(folder)
    loader = Loader(
        ingester.new_reader(), new_ontology.vocabulary, ingester.settings, ingester.known_apis(served=False)
    )
    items, errors, manifests, stored = [], [], {}, []
    operations: list[tuple[str, str]] = []
    warnings: list[str] = []
    report = FolderReport(folder, revision)
    for loaded in map(report.note, loader.load_all(loader.tasks(location), progress)):
        if loaded.error:
            errors.append(loaded.error.message)
        if loaded.version:
            manifests[loaded.version.manifest.name] = loaded.version.manifest
            operations += _ids_and_paths(loaded.version, revision) if parsed else []
            if not _is_served(loaded.version, revision):
                warnings += _warnings_of(loaded.version)
                items += [_change(loaded.version, revision, comparer)] if check or comparer.environment == DEV else []
            if not check and not errors:
                stored.append(ingester.store(loaded, actor))
    passed_over = report.passed_over(_holds_rules)
    if errors or not manifests:
        problem = " ".join(errors[:_ERRORS_SHOWN]) or empty_folder_error(location, passed_over).message
        problem += f" {len(errors) - _ERRORS_SHOWN} more files are faulty." if len(errors) > _ERRORS_SHOWN else ""
        raise InvalidSpec(f"Nothing was applied. {problem}", hint="Correct the folder, then apply it again.")
    warnings += rules.validate(parsed, list(manifests.values()))
    environment = ingester.settings.environment
    warnings += mismatches.unmatched(parsed, list(manifests.values()), operations, new_ontology.vocabulary, environment)
    warnings += dict.fromkeys(
        found.message for found in unmatched_limits(limit_file.parse(limits), ingester.settings, manifests)
    )
    retired = [api for api in revision.members if api not in manifests]
    items += [comparer.api_item(api, comparer.side(revision.members[api]), None) for api in retired]
    items += _file_items(revision, new_ontology, policies, limits)
    outcome = Submission(revision=revision.number, commit=_commit(folder))
    if not check:
        files = {"policy_hash": ingester.put_files(policies), "limits_hash": ingester.put_files(limits)}
        change = ChangeRequest(
            versions=dict.fromkeys(retired) | {row.api: row.version_id for row in stored if row.api},
            documents=ingester.put_ontology(new_ontology) | files,
            note=f"apply {shown(location)}",
            commit=outcome.commit,
            applied=True,
        )
        outcome = ingester.submit(change, actor)
    return replace(outcome, items=outcome.items or ordered(items), warnings=tuple(warnings), passed_over=passed_over)


def _holds_rules(file: Path) -> bool:
    return file.suffix.lower() in (".cedar", ".ttl") or file.name == limit_file.NAME


def _ids_and_paths(version: writing.NewVersion, revision: Revision) -> list[tuple[str, str]]:
    """Return each operation's id and path as it would be served. One that is served already keeps its id."""
    api, identities = version.manifest.name, [op.identity for op in version.operations]
    served = {(op.method, op.path): op.id for op in revision.operations(api)}
    named = zip(ids.first_names(identities), identities, strict=True)
    return [(served.get((op.method, op.path), f"{api}/{name}"), op.path) for name, op in named]


def _is_served(version: writing.NewVersion, revision: Revision) -> bool:
    serving = revision.version(version.manifest.name)
    return serving is not None and serving.content_hash == version.content_hash


def _warnings_of(version: writing.NewVersion) -> list[str]:
    """Return a version's first warnings, each with its API's name."""
    warnings = list(version.warnings[:_WARNINGS_SHOWN])
    if more := len(version.warnings) - len(warnings):
        warnings.append(f"`router lint` lists {plural(more, 'more warning')}.")
    return [f"{version.manifest.name}: {warning}" for warning in warnings]


def _change(version: writing.NewVersion, revision: Revision, comparer: Comparer) -> Item:
    api = version.manifest.name
    new = ComparedVersion(Spec(exactjson.loads(version.spec)), version.manifest, version.served_from)
    return comparer.api_item(api, comparer.side(revision.members.get(api)), new)


def _file_items(
    revision: Revision, new_ontology: writing.Ontology, policies: Mapping[str, str], limits: Mapping[str, str]
) -> list[Item]:
    items = [
        files_item("ontology", revision.ontology(), new_ontology.files),
        files_item("policies", revision.policies() or {}, policies),
        files_item("limits", revision.limit_files(), limits),
    ]
    return [item for item in items if item.changes]


def _commit(folder: Path) -> str | None:
    """Return the folder's git commit, ending in `-dirty` if the folder differs from it, or None outside a checkout."""
    # A hook's variables would point git at another repository.
    variables = {
        name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    }

    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", "-C", str(folder), "-c", "core.fsmonitor=false", *arguments]
        return os.fsdecode(subprocess.run(command, capture_output=True, env=variables, timeout=60, check=True).stdout)

    try:
        commit = git("rev-parse", "HEAD").strip()
        # Files that git ignores are applied all the same.
        others = [
            name for name in git("ls-files", "-z", "--others").split("\0") if name.lower().endswith(_APPLIED_SUFFIXES)
        ]
        dirty = any("/." not in f"/{name}" for name in others) or git("status", "--porcelain", "-uno", "--", ".")
    except (OSError, subprocess.SubprocessError):
        return None
    return f"{commit}-dirty" if dirty else commit
