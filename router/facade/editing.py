"""Adding or changing an API step by step, as the console does: `router.editing`."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from router.catalog import proposals
from router.catalog.writing import NewVersion
from router.config.access import is_url
from router.exact import exactjson
from router.facade.services import Services
from router.facade.submissions import Checked, Mapped, checked_version, mapped_sample, vocabulary_of
from router.inference import without_inferred_entries
from router.ingest.authoring import provenance
from router.ingest.authoring.inferred_entries import InferredEntry, accepted_keys, inferred_entries, with_verdict
from router.ingest.authoring.manifest_draft import draft_text
from router.ingest.authoring.manifest_text import manifest_text
from router.ingest.authoring.provenance import ApiSource
from router.ingest.load.reader import shown
from router.ingest.publish import submissions
from router.ingest.publish.comparison import ComparedVersion
from router.ingest.publish.submissions import Problem, SubmittedSource, problems
from router.model.changes import Item
from router.model.errors import Conflict, InvalidArguments, InvalidManifest, InvalidSpec
from router.model.results import OnboardReport
from router.openapi import Spec


@dataclass(frozen=True, kw_only=True)
class ApiDraft:
    """An API as someone is writing it. It is a plain value, which its holder keeps."""

    name: str = ""
    manifest: str = ""
    spec: str | None = None
    file_name: str = ""
    files: Mapping[str, str] = field(default_factory=dict)
    """By path, the other files that the spec refers to."""
    url: str | None = None
    base: int | None = None
    """The version that an edit started from, or None for a new API. With no spec or URL, its served spec is kept."""

    @property
    def spec_name(self) -> str:
        """The spec's file name, or its URL without the query and password, which may be someone else's secret."""
        return self.file_name or shown(self.url or "")

    def with_spec(
        self,
        spec: str | None = None,
        url: str | None = None,
        *,
        file_name: str = "",
        files: Mapping[str, str] | None = None,
    ) -> "ApiDraft":
        """Return the draft with another spec, whose files replace the old one's, or with further files."""
        draft = self
        if spec or url:
            draft = replace(self, spec=spec or None, url=url or None, file_name=file_name, files={})
        files = {**draft.files, **(files or {})}
        if files and not (draft.spec or draft.url):
            raise InvalidArguments("Other files go with a spec.", hint="Choose the spec's own file too.")
        # A folder that holds the spec shows where in it the spec's references start.
        own = (path for path, text in files.items() if text == draft.spec)
        return replace(draft, files=files, file_name=next(own, draft.file_name))


@dataclass(frozen=True, kw_only=True)
class DraftPreview:
    """What submitting a draft would do."""

    checked: Checked
    missing_files: tuple[str, ...] = ()
    """The files that the spec refers to, and that the draft lacks."""
    change: Item | None = None
    """The difference from the version that is served. None for a new API."""
    inferred: tuple[InferredEntry, ...] = ()
    notices: tuple[str, ...] = ()
    fingerprint: str = ""
    """It changes when the version to be submitted does, or the one that is served."""


class Editing:
    """Drafts of APIs, under the limits of `router.submissions`. A draft requests the grants that it needs."""

    def __init__(self, services: Services) -> None:
        self._services = services

    def source(self, api: str) -> ApiSource:
        """Say where a served API comes from, and so where it is changed."""
        return provenance.source_of(self._services.ingester, self._services.catalog.current().require(api))

    def inferred(self, api: str) -> list[InferredEntry]:
        """List the inferred entries of a served API, with their evidence."""
        return inferred_entries(self._services.catalog.current().require(api).manifest)

    def start(self, draft: ApiDraft) -> ApiDraft:
        """Give a new API's draft a commented manifest. Raises Conflict if its name is taken."""
        name = draft.name.strip() or (None if draft.url else PurePosixPath(draft.file_name).stem)
        self._require_free(name or "")
        ingester, given = self._services.ingester, replace(self._submitted(draft, name), manifest=None)
        loader = submissions.confined_loader(ingester, vocabulary_of(self._services), given)
        try:
            source = given.load(loader.sources)
        except InvalidSpec:
            if absent := ", ".join(list(loader.reader.uploads.absent)[:20]):
                raise InvalidSpec(f"The spec needs other files: {absent}.", hint="Add them, or its folder.") from None
            raise
        self._require_free(source.manifest.name)
        text = draft_text(ingester, source, draft.url or draft.file_name or "uploaded")
        return replace(draft, name=source.manifest.name, manifest=text)

    def edit(self, api: str) -> ApiDraft:
        """Start a draft from the manifest in force. Raises Conflict if the API comes from a folder or from git."""
        catalog = self._services.catalog
        version = catalog.current().require(api)
        self._require_editable(api)
        url = provenance.followed_url(self._services.ingester, version)
        written = without_inferred_entries(version.manifest)
        keys = {key: value for key, value in written.written().items() if key != "root" or is_url(value or "")}
        keys["spec"] = shown(url or "") or PurePosixPath(shown(written.spec)).name or "spec"
        plain = replace(version, manifest=type(written).model_validate(keys), source="")
        text = manifest_text(plain, catalog.versions.spec(version.spec_hash))
        return ApiDraft(name=api, manifest=text, url=url, base=version.number)

    def preview(self, draft: ApiDraft) -> DraftPreview:
        """Say what submitting it would do. It stores nothing, and returns errors rather than raising them."""
        absent: Collection[str] = ()
        try:
            given = self._submitted(draft)
            loader = submissions.confined_loader(self._services.ingester, vocabulary_of(self._services), given)
            absent = loader.reader.uploads.absent
            _, version = submissions.read_with(loader, given)
            self._require_own_name(draft, version.manifest.name)
        except (InvalidSpec, InvalidArguments) as error:
            errors = tuple(problems(error, draft.manifest))
            return DraftPreview(checked=Checked(ok=False, errors=errors), missing_files=tuple(absent))
        except Conflict as error:
            return DraftPreview(checked=Checked(ok=False, errors=(Problem(message=error.message, hint=error.hint),)))
        return DraftPreview(
            checked=checked_version(version),
            missing_files=tuple(absent),
            change=self._change(version),
            inferred=tuple(inferred_entries(version.manifest)),
            notices=(*self._notices(draft, version.manifest.name), *self._acceptance_notice(version)),
            fingerprint=self._fingerprint(version),
        )

    def decide(self, draft: ApiDraft, entries: Collection[str], *, accept: bool) -> ApiDraft:
        """Accept these inferred entries, by id, which writes them into the manifest. Or else switch them off."""
        if not entries:
            raise InvalidArguments("No entry is chosen.", hint="Choose one or more.")
        _, version = submissions.read(self._services.ingester, self._submitted(draft), vocabulary_of(self._services))
        return replace(draft, manifest=with_verdict(draft.manifest, version.manifest, entries, accept=accept))

    def try_mapping(self, draft: ApiDraft, *, mapping: str, reply: str, inputs: str = "") -> Mapped:
        """Apply one of the draft's mappings to a reply's text, and to inputs in JSON. The provider is not called."""
        return mapped_sample(self._services, self._submitted(draft), mapping, reply, inputs)

    def submit(
        self, draft: ApiDraft, *, seen: str = "", without_files: bool = False, actor: str | None = None
    ) -> OnboardReport:
        """Onboard it, with the usual review. A spec that lacks some of its files needs `without_files`.

        A change to a served API, or a request for a grant, needs `seen`: the fingerprint of a preview that still holds.
        """

        def accept(version: NewVersion, absent: Collection[str]) -> None:
            self._require_own_name(draft, version.manifest.name)
            if absent and not without_files:
                hint = "Add them, or choose to submit without them."
                raise InvalidSpec("Nothing is submitted yet, since the spec lacks some of its files.", hint=hint)
            if (draft.base or version.grants) and seen != self._fingerprint(version):
                raise Conflict(
                    "Nothing is submitted yet, since you have not seen these changes.",
                    hint="Read them, and then submit again.",
                )

        actor = self._services.require_actor(actor)
        report = submissions.submit(self._services.ingester, self._submitted(draft), actor, accept=accept)
        self._services.refresh_search()
        return report

    def _submitted(self, draft: ApiDraft, name: str | None = None) -> SubmittedSource:
        catalog = self._services.catalog
        keeps_spec = draft.base and not (draft.spec or draft.url)
        if keeps_spec and not draft.manifest.strip():
            raise InvalidArguments("The manifest is empty.", hint="Discard the draft to start from the one in force.")
        return SubmittedSource(
            manifest=draft.manifest or None,
            spec=draft.spec,
            url=draft.url,
            name=name,
            files=draft.files,
            file_name=draft.file_name,
            stored=(catalog.current().require(draft.name), catalog.versions) if keeps_spec else None,
            request_grants=True,
        )

    def _require_own_name(self, draft: ApiDraft, name: str) -> None:
        if draft.base is None:
            self._require_free(name)
        elif name != draft.name:
            hint = "To serve it under another name, onboard it as a new API."
            raise InvalidManifest(
                f"manifest: `name`: this draft changes {draft.name}, so it keeps that name.", hint=hint
            )
        elif self._services.catalog.current().version(name):
            self._require_editable(name)

    def _require_free(self, name: str) -> None:
        if name in self._services.catalog.current().members:
            hint = "Choose another name. To give that API a new spec, edit it, which keeps its manifest."
            raise Conflict(f"The name {name} is taken.", hint=hint, api=name)

    def _require_editable(self, api: str) -> None:
        if not (source := self.source(api)).is_editable:
            raise Conflict(f"{api} cannot be changed here.", hint=source.advice)

    def _change(self, version: NewVersion) -> Item | None:
        api, comparer = version.manifest.name, self._services.ingester.publisher.comparer
        if (served := comparer.side(self._services.catalog.current().members.get(api))) is None:
            return None
        spec = Spec(exactjson.loads(version.spec), dumped=version.spec)
        return comparer.api_item(api, served, ComparedVersion(spec, version.manifest, version.served_from))

    def _notices(self, draft: ApiDraft, api: str) -> tuple[str, ...]:
        with self._services.database.read() as connection:
            waiting = [row.id for row in proposals.pending(connection) if api in proposals.moves_of(row).versions]
        notices = [f"The proposal {id} for {api} still waits for review. This draft may replace it." for id in waiting]
        if served := self._services.catalog.current().version(api):
            if served.number != draft.base:
                notices.append(
                    f"This draft started from version {draft.base}, and version {served.number} is served now. "
                    "Check that the changes undo nothing of that version's."
                )
            source = self.source(api)
            if source.kind == "url" and not draft.url:
                notices.append(f"With an uploaded spec, a sync no longer reads {source.location}.")
            elif source.kind == "file":
                notices.append(source.advice)
        return tuple(notices)

    def _acceptance_notice(self, version: NewVersion) -> tuple[str, ...]:
        """Name the inferred entries that the draft accepts. Their values stay the same, so the diff omits them."""
        served = self._services.catalog.current().version(version.manifest.name)
        keys = ", ".join(f"`{key}`" for key in accepted_keys(served.manifest, version.manifest)) if served else ""
        return (f"These were inferred, and are now written: {keys}.",) if keys else ()

    def _fingerprint(self, version: NewVersion) -> str:
        served = self._services.catalog.current().members.get(version.manifest.name)
        return exactjson.content_hash([served, version.content_hash])
