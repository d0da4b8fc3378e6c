"""`apply`: make the catalog match a checkout of manifests, policies and ontology."""

import os
import subprocess
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from router.catalog import Revision, ids, writing
from router.config.settings import DEV
from router.exact import exactjson
from router.graph import ontology
from router.ingest.load import ontologies
from router.ingest.load.loader import Loader, is_folder
from router.ingest.load.reader import locate, shown
from router.ingest.publish.comparison import ComparedVersion, Comparer, files_item, ordered
from router.ingest.publish.onboarding import Ingester
from router.ingest.publish.publisher import ChangeRequest
from router.model.changes import Item, Submission
from router.model.errors import InvalidArguments, InvalidSpec
from router.model.results import Progress
from router.openapi import Spec
from router.policy import mismatches, rules

_ERRORS_SHOWN = 10
_READ = (".json", ".yaml", ".yml", ".cedar", ".ttl")


def apply(
    ingester: Ingester, source: str | os.PathLike[str], *, check: bool, actor: str | None, progress: Progress | None
) -> Submission:
    """One faulty file stops it all, since an API that is left out would be retired."""
    location, revision = locate(source), ingester.catalog.current()
    if not is_folder(location):
        raise InvalidArguments(f"{shown(location)} is no folder.", hint="Name the folder that holds the manifests.")
    folder, comparer = Path(location), ingester.publisher.comparer
    wanted = ontologies.with_shipped(ontology.read_files(folder, ontologies.ADDED))
    policies = rules.read_files(folder, may_be_empty=True)
    parsed = rules.parse(policies)
    loader = Loader(ingester.new_reader(), wanted.vocabulary, ingester.settings)
    items, errors, manifests, stored = [], [], {}, []
    operations: list[tuple[str, str]] = []
    for one in loader.load_all(loader.units(location), progress):
        errors += [one.error.message] if one.error else []
        if one.draft:
            manifests[one.draft.manifest.name] = one.draft.manifest
            operations += _ids_and_paths(one.draft, revision) if parsed else []
            items += _changed(one.draft, revision, comparer) if check or comparer.environment == DEV else []
            stored += [] if check or errors else [ingester.store(one, actor)]
    if errors or not manifests:
        problem = " ".join(errors[:_ERRORS_SHOWN]) or f"{shown(location)} holds no spec or manifest."
        problem += f" {len(errors) - _ERRORS_SHOWN} more files are faulty." if len(errors) > _ERRORS_SHOWN else ""
        raise InvalidSpec(f"Nothing was applied. {problem}", hint="Correct the folder, then apply it again.")
    warnings = rules.validate(parsed, list(manifests.values()))
    environment = ingester.settings.environment
    warnings += mismatches.unmatched(parsed, list(manifests.values()), operations, wanted.vocabulary, environment)
    retired = [api for api in revision.members if api not in manifests]
    items += [comparer.api_item(api, comparer.side(revision.members[api]), None) for api in retired]
    items += _file_items(revision, wanted, policies)
    done = Submission(revision=revision.number, commit=_commit(folder))
    if not check:
        change = ChangeRequest(
            versions=dict.fromkeys(retired) | {one.api: one.version_id for one in stored if one.api},
            documents=ingester.put(wanted) | ingester.put_policies(policies),
            note=f"apply {shown(location)}",
            commit=done.commit,
            applied=True,
        )
        done = ingester.submit(change, actor)
    return replace(done, items=done.items or ordered(items), warnings=tuple(warnings))


def _ids_and_paths(draft: writing.NewVersion, revision: Revision) -> list[tuple[str, str]]:
    """The operations as they would be served. One that is served already keeps its id."""
    api, identities = draft.manifest.name, [one.identity for one in draft.operations]
    served = {(one.method, one.path): one.id for one in revision.operations(api)}
    names, _ = ids.assign(identities, {}, {})
    return [
        (served.get((one.method, one.path), f"{api}/{name}"), one.path)
        for name, one in zip(names, identities, strict=True)
    ]


def _changed(draft: writing.NewVersion, revision: Revision, comparer: Comparer) -> list[Item]:
    api = draft.manifest.name
    if (serving := revision.version(api)) and serving.content_hash == draft.content_hash:
        return []
    new = ComparedVersion(Spec(exactjson.loads(draft.spec)), draft.manifest, draft.served_from)
    return [comparer.api_item(api, comparer.side(serving.id if serving else None), new)]


def _file_items(revision: Revision, wanted: writing.Ontology, policies: Mapping[str, str]) -> list[Item]:
    items = [
        files_item("ontology", revision.ontology(), wanted.files),
        files_item("policies", revision.policies() or {}, policies),
    ]
    return [item for item in items if item.changes]


def _commit(folder: Path) -> str | None:
    """None outside a checkout. It ends in `-dirty` if the folder differs from the commit."""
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
        others = [name for name in git("ls-files", "-z", "--others").split("\0") if name.lower().endswith(_READ)]
        dirty = any("/." not in f"/{name}" for name in others) or git("status", "--porcelain", "-uno", "--", ".")
    except (OSError, subprocess.SubprocessError):
        return None
    return f"{commit}-dirty" if dirty else commit
