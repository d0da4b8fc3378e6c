"""A spec or manifest from someone who may not use the server's files, network or secrets as their own."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from router.catalog import writing
from router.config.access import is_url
from router.config.manifest import Provision
from router.ingest.load import ontologies
from router.ingest.load.loader import Loader, LoadResult
from router.ingest.load.reader import UPLOADS, locate, shown
from router.ingest.load.sources import Source, SourceParser
from router.ingest.load.tracking import SUBMITTED, UPLOADED, TrackedSource
from router.ingest.publish.onboarding import Ingester
from router.ingest.publish.publisher import ChangeRequest
from router.model.errors import InvalidArguments, InvalidManifest, InvalidSpec
from router.model.results import OnboardReport
from router.model.vocabulary import Vocabulary
from router.openapi import is_spec, parse_document

MANIFEST, SPEC = f"{UPLOADS}manifest", f"{UPLOADS}spec"


@dataclass(frozen=True, kw_only=True)
class SubmittedSource:
    """Beside a manifest, `spec` or `url` takes the place of its `spec` key."""

    manifest: str | None = None
    spec: str | None = None
    url: str | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        if not all(one is None or isinstance(one, str) for one in (self.manifest, self.spec, self.url, self.name)):
            raise InvalidArguments("A submission is made of texts.", hint="Decode a file before you pass it.")
        if not (self.manifest or self.spec or self.url) or (self.spec and self.url):
            hint = "A manifest may go with either, or alone if its `spec` is a URL."
            raise InvalidArguments("Give either a spec's text or a URL.", hint=hint)
        if self.url and not is_url(self.url):
            raise InvalidArguments("The URL must begin with http:// or https://.", hint="Submit a file as its text.")
        if self.spec and not (self.manifest or self.name):
            raise InvalidArguments("A spec's text needs a name.", hint="Give `name`, or a manifest.")

    def load(self, sources: SourceParser) -> Source:
        spec = SPEC if self.spec else self.url and locate(self.url)
        if not self.manifest:
            if self.spec and not is_spec(parse_document(_bytes(self.spec), shown(SPEC))):
                raise InvalidManifest("spec: it has no `openapi` or `swagger` key.", hint="Give an OpenAPI document.")
            return sources.load(spec or "", self.name or None)
        written = parse_document(_bytes(self.manifest), shown(MANIFEST), strict=True)
        if not isinstance(written, dict) or is_spec(written):
            raise InvalidManifest("manifest: it must be a mapping of manifest keys.", source=shown(MANIFEST), line=1)
        given = {key: value for key, value in {"spec": spec, "name": self.name}.items() if value}
        return sources.load_written(written | given, MANIFEST)


def confined_loader(ingester: Ingester, vocabulary: Vocabulary, spec: str | None = None) -> Loader:
    uploads = {SPEC: _bytes(spec)} if spec else {}
    reader = ingester.new_reader().confined(ingester.settings.server.allowed_spec_urls, uploads)
    return Loader(reader, vocabulary, ingester.settings)


def read(
    ingester: Ingester, given: SubmittedSource, vocabulary: Vocabulary
) -> tuple[TrackedSource, writing.NewVersion]:
    """Stores nothing. Raises InvalidSpec."""
    confined = confined_loader(ingester, vocabulary, given.spec)
    unit = (
        TrackedSource(location=SUBMITTED, manifest=given.manifest, url=given.url),
        partial(given.load, confined.sources),
    )
    loaded = confined.load(unit)
    if loaded.error:
        raise loaded.error
    assert loaded.draft
    return replace(loaded.tracked, location=f"{SUBMITTED}{loaded.tracked.api}"), loaded.draft


def mappings(draft: writing.NewVersion) -> dict[str, tuple[str, Provision]]:
    """Each capability's name with its mapping, under a label that a person can choose it by."""
    return {
        f"{capability} from {operation}": (capability, provision)
        for operation, terms in draft.manifest.operations.items()
        for capability, provision in terms.provides.items()
    }


def submit(ingester: Ingester, given: SubmittedSource, actor: str | None) -> OnboardReport:
    wanted = ontologies.for_onboarding(ingester.home, ingester.catalog.current())
    tracked, draft = read(ingester, given, wanted.vocabulary)
    tracked, api = ingester.store(LoadResult(tracked, draft), actor), draft.manifest.name
    described = ingester.described(draft, tracked.version_id)
    if given.spec:
        # A sync of the API's earlier source would undo the upload.
        tracked = TrackedSource(location=f"{UPLOADED}{api}", api=api, version_id=tracked.version_id)
    change = ChangeRequest(
        versions={api: tracked.version_id}, documents=ingester.put(wanted), sources=[tracked], note=f"submit {api}"
    )
    done = ingester.submit(change, actor)
    return OnboardReport(revision=done.revision, proposal=done.proposal, apis=(described,))


def _bytes(text: str) -> bytes:
    """A lone surrogate is left for the parser, which names its line."""
    return text.encode(errors="surrogatepass")


_NEXT_PROBLEM = re.compile(r"(?<=[.?]) (?=unknown key `|`[^`]+`(?:: | is required| names `))")


@dataclass(frozen=True, kw_only=True)
class Problem:
    message: str
    hint: str
    line: int | None = None
    """In the manifest, from 1."""


def problems(error: InvalidSpec | InvalidArguments, manifest: str | None) -> Iterator[Problem]:
    line = error.details.get("line") if error.details.get("source") == "manifest" else None
    if line or not (manifest and error.message.startswith("manifest: ")):
        yield Problem(message=error.message, hint=error.hint, line=line)
        return
    for message in _NEXT_PROBLEM.split(error.message.removeprefix("manifest: ")):
        yield Problem(message=message, hint=error.hint, line=_line_of(message, manifest))


def _line_of(message: str, manifest: str) -> int | None:
    """The parser keeps no places, so follow the keys that the message quotes, such as `oauth > grant`."""
    if not (quoted := re.match(r"(?:unknown key )?`([^`]+)`(?! is required)(?: names `([^`]+)`)?", message)):
        return None
    lines, found = manifest.split("\n"), None
    for depth, key in enumerate([*quoted[1].split(" > "), *filter(None, [quoted[2]])]):
        word = re.compile(rf"(?<![\w-]){re.escape(key)}(?![\w-])")
        fitting = [at for at in range(found or 0, len(lines)) if word.search(lines[at].partition("#")[0])]
        outermost = [at for at in fitting if not depth and lines[at].startswith(f"{key}:")]
        found = next(iter(outermost + fitting), found)
    return None if found is None else found + 1
