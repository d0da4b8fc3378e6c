"""Onboards a spec or manifest that was sent to the server, by someone who may not use its files or network."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from urllib.parse import quote, unquote

from router.catalog import Version, writing
from router.catalog.versions import Versions
from router.config.access import is_url
from router.config.manifest import Provision
from router.ingest.load import manifest_checks, ontologies
from router.ingest.load.folders import describes_an_api
from router.ingest.load.grants import Grants
from router.ingest.load.loader import Loader, LoadResult
from router.ingest.load.reader import locate, shown
from router.ingest.load.sources import Source, SourceParser
from router.ingest.load.tracking import SUBMITTED, UPLOADED, TrackedSource
from router.ingest.load.uploads import FILES, UPLOADS
from router.ingest.publish.onboarding import Ingester
from router.ingest.publish.publisher import ChangeRequest
from router.model.errors import InvalidArguments, InvalidManifest, InvalidSpec
from router.model.results import OnboardReport
from router.model.vocabulary import Vocabulary
from router.openapi import is_spec, parse_document

MANIFEST, SPEC = f"{UPLOADS}manifest", f"{UPLOADS}spec"
_NEXT_PROBLEM = re.compile(r"(?<=[.?]) (?=unknown key `|`[^`]+`(?:: | is required| names `))")


@dataclass(frozen=True, kw_only=True)
class SubmittedSource:
    """What a person submitted. Beside a manifest, `spec` or `url` takes the place of its `spec` key."""

    manifest: str | None = None
    spec: str | None = None
    url: str | None = None
    name: str | None = None
    files: Mapping[str, str] = field(default_factory=dict)
    """By path, the other files of a spec that is given as text."""
    file_name: str = ""
    """The spec's own path among them."""
    stored: tuple[Version, Versions] | None = None
    """In place of a spec, the version whose spec is kept."""
    request_grants: bool = False

    @property
    def spec_location(self) -> str:
        return FILES + quote(self.file_name or "spec") if self.files else SPEC

    def uploads(self) -> dict[str, bytes]:
        spec = {unquote(self.spec_location): _bytes(self.spec)} if self.spec else {}
        return {FILES + path: _bytes(text) for path, text in self.files.items()} | spec

    def __post_init__(self) -> None:
        if not all(text is None or isinstance(text, str) for text in (self.manifest, self.spec, self.url, self.name)):
            raise InvalidArguments(
                "The manifest, spec, URL and name must be strings.", hint="Decode a file before you pass it."
            )
        if not (self.manifest or self.spec or self.url) or (self.spec and self.url):
            hint = "A manifest may go with either, or alone if its `spec` is a URL."
            raise InvalidArguments("Give either a spec's text or a URL.", hint=hint)
        if self.url and not is_url(self.url):
            raise InvalidArguments("The URL must begin with http:// or https://.", hint="Submit a file as its text.")
        if self.spec and not (self.manifest or self.name):
            raise InvalidArguments("A spec's text needs a name.", hint="Give `name`, or a manifest.")

    def load(self, sources: SourceParser) -> Source:
        spec = self.spec_location if self.spec else self.url and locate(self.url)
        if not self.manifest:
            document = parse_document(_bytes(self.spec), shown(SPEC)) if self.spec else None
            if self.spec and not describes_an_api(document):
                raise InvalidManifest("spec: it has no `openapi` or `swagger` key.", hint="Give an OpenAPI document.")
            return sources.load(spec or "", self.name or None)
        written = parse_document(_bytes(self.manifest), shown(MANIFEST), strict=True)
        if not isinstance(written, dict) or is_spec(written):
            raise InvalidManifest("manifest: it must be a mapping of manifest keys.", source=shown(MANIFEST), line=1)
        given = {key: value for key, value in {"spec": spec, "name": self.name}.items() if value}
        if self.stored:
            return sources.load_stored(written | given, MANIFEST, *self.stored)
        return sources.load_written(written | given, MANIFEST)


def confined_loader(
    ingester: Ingester, vocabulary: Vocabulary, given: SubmittedSource | None = None, *, repin: bool = False
) -> Loader:
    reader = ingester.new_reader().confined(
        ingester.settings.server.allowed_spec_urls, given.uploads() if given else {}
    )
    grants = Grants(ingester.catalog, ingester.settings, may_request=bool(given and given.request_grants))
    return Loader(reader, vocabulary, ingester.settings, ingester.known_apis(), grants, repin=repin)


def read(
    ingester: Ingester, given: SubmittedSource, vocabulary: Vocabulary
) -> tuple[TrackedSource, writing.NewVersion]:
    """Build the version that a submission gives, without storing it. Raises InvalidSpec."""
    return read_with(confined_loader(ingester, vocabulary, given), given)


def read_with(confined: Loader, given: SubmittedSource) -> tuple[TrackedSource, writing.NewVersion]:
    tracked = TrackedSource(location=SUBMITTED, manifest=given.manifest, url=given.url)
    loaded = confined.load((tracked, partial(given.load, confined.sources)))
    if loaded.error:
        raise loaded.error
    assert loaded.version
    if problem := next(manifest_checks.placeholder_owner(loaded.version.manifest), None):
        raise InvalidManifest(f"manifest: {problem}", hint="Correct the manifest, and submit it again.")
    return replace(loaded.tracked, location=f"{SUBMITTED}{loaded.tracked.api}"), loaded.version


def mappings(version: writing.NewVersion) -> dict[str, tuple[str, Provision]]:
    """Return each capability's name and mapping, under a label that a person can choose it by."""
    return {
        f"{capability} from {operation}": (capability, provision)
        for operation, config in version.manifest.operations.items()
        for capability, provision in config.provides.items()
    }


def submit(
    ingester: Ingester,
    given: SubmittedSource,
    actor: str | None,
    *,
    always_review: bool = False,
    accept: Callable[[writing.NewVersion, Collection[str]], None] = lambda *_: None,
) -> OnboardReport:
    """Store what was given, and publish or propose it. `accept` may refuse the version or its absent files."""
    new_ontology = ontologies.for_onboarding(ingester.home, ingester.catalog.current())
    confined = confined_loader(ingester, new_ontology.vocabulary, given)
    tracked, version = read_with(confined, given)
    accept(version, confined.reader.uploads.absent)
    tracked, api = ingester.store(LoadResult(tracked, version), actor), version.manifest.name
    summary = ingester.summary_of(version, tracked.version_id)
    if given.spec or given.stored:
        # A sync of the API's earlier source would undo the upload.
        tracked = TrackedSource(location=f"{UPLOADED}{api}", api=api, version_id=tracked.version_id)
    versions, documents = {api: tracked.version_id}, ingester.put_ontology(new_ontology)
    change = ChangeRequest(
        versions=versions, documents=documents, sources=[tracked], note=f"submit {api}", grants={api: version.grants}
    )
    outcome = ingester.publisher.propose(change, actor=actor) if always_review else ingester.submit(change, actor)
    return OnboardReport(revision=outcome.revision, proposal=outcome.proposal, apis=(summary,))


def _bytes(text: str) -> bytes:
    """Encode a text. A lone surrogate is kept, so that the parser can name its line."""
    return text.encode(errors="surrogatepass")


@dataclass(frozen=True, kw_only=True)
class Problem:
    message: str
    hint: str
    line: int | None = None
    """The line of the manifest, counted from 1."""


def problems(error: InvalidSpec | InvalidArguments, manifest: str | None) -> Iterator[Problem]:
    """Split an error in a submitted manifest into separate problems, each with its line where that can be found."""
    line = error.details.get("line") if error.details.get("source") == "manifest" else None
    if line or not (manifest and error.message.startswith("manifest: ")):
        yield Problem(message=error.message, hint=error.hint, line=line)
        return
    for message in _NEXT_PROBLEM.split(error.message.removeprefix("manifest: ")):
        yield Problem(message=message, hint=error.hint, line=_line_of(message, manifest))


def _line_of(message: str, manifest: str) -> int | None:
    """Find a problem's line. The parser keeps no positions, so follow the quoted keys, such as `oauth > grant`."""
    if not (quoted := re.match(r"(?:unknown key )?`([^`]+)`(?! is required)(?: names `([^`]+)`)?", message)):
        return None
    lines, found = manifest.split("\n"), None
    for depth, key in enumerate([*quoted[1].split(" > "), *filter(None, [quoted[2]])]):
        word = re.compile(rf"(?<![\w-]){re.escape(key)}(?![\w-])")
        fitting = [at for at in range(found or 0, len(lines)) if word.search(lines[at].partition("#")[0])]
        outermost = [at for at in fitting if not depth and lines[at].startswith(f"{key}:")]
        found = next(iter(outermost + fitting), found)
    return None if found is None else found + 1
