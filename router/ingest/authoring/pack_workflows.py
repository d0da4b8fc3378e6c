"""Writes and onboards the workflows that the packs hold for an API of the catalog."""

import yaml

from router.exact import exactjson
from router.inference import load_packs
from router.inference.api import Api
from router.inference.pack_workflows import workflows_for
from router.ingest.publish import submissions
from router.ingest.publish.onboarding import Ingester
from router.model.errors import InvalidArguments, InvalidSpec
from router.model.results import OnboardReport


def arazzo_text(ingester: Ingester, api: str) -> str:
    """Return the workflows as an Arazzo file whose one source is the API."""
    catalog = ingester.catalog
    revision = catalog.current()
    version = revision.require(api)
    spec = catalog.versions.spec(version.spec_hash)
    operations = [spec.operation(one.method, one.path) for one in revision.operations(api)]
    packs = load_packs(ingester.settings.ingest.packs, revision.vocabulary)
    document = workflows_for(Api(spec, operations, version.manifest, revision.vocabulary, packs), api)
    if document is None:
        raise InvalidArguments(
            f"No pack has a workflow whose steps are all among the operations of {api}.",
            hint="docs/reference/packs.md lists the packs' workflows. For another process, write an Arazzo file.",
        )
    return yaml.safe_dump(yaml.safe_load(exactjson.text(document)), sort_keys=False, allow_unicode=True, width=120)


def onboard(ingester: Ingester, api: str, name: str | None, actor: str | None) -> OnboardReport:
    text, name = arazzo_text(ingester, api), name or f"{api}-workflows"
    revision = ingester.catalog.current()
    if any((entry := revision.entry(one.id)) and not entry.workflow for one in revision.operations(name)):
        raise InvalidArguments(f"{name} is an API, which the workflows would replace.", hint="Give another name.")
    try:
        return submissions.submit(ingester, submissions.SubmittedSource(spec=text, name=name), actor)
    except InvalidSpec as error:
        if "line" not in error.details:
            raise
        raise InvalidSpec(
            f"The workflows do not fit {api} as it is onboarded. {error.message}",
            hint=f"Onboard {api} with `infer: true`, and give what a step lacks under `bind` or `signature` in its "
            f"manifest. Or edit and onboard the file that `router pack-workflows {api} --print` gives.",
        ) from None
