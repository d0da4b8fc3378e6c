"""Onboarding for those who are not trusted with the server itself: `router.submissions`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from router.admin import forms
from router.catalog.writing import NewVersion
from router.facade.services import Services
from router.gateway.mapping import CapabilityMapping, NoData, checked_inputs
from router.ingest.load import ontologies
from router.ingest.publish import submissions
from router.ingest.publish.submissions import Problem, SubmittedSource, problems
from router.model.changes import CredentialGrant
from router.model.errors import InvalidArguments, InvalidSpec
from router.model.results import Effect, OnboardReport
from router.model.vocabulary import Vocabulary


@dataclass(frozen=True, kw_only=True)
class CheckedOperation:
    method: str
    path: str
    summary: str
    effect: Effect


@dataclass(frozen=True, kw_only=True)
class Checked:
    """What would be onboarded, or the errors that prevent it."""

    ok: bool
    name: str | None = None
    title: str | None = None
    operations: tuple[CheckedOperation, ...] = ()
    warnings: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    errors: tuple[Problem, ...] = ()
    mappings: tuple[str, ...] = ()
    """Each as `Capability from METHOD path`, for `try_mapping`."""
    grants: tuple[CredentialGrant, ...] = ()
    """The secrets and origins that it requests."""


@dataclass(frozen=True, kw_only=True)
class Mapped:
    """What a mapping makes of a sample."""

    result: Any
    arguments: dict[str, Any] | None
    """What the operation would be called with, if inputs were given."""


class Submissions:
    """Onboarding from text or a URL, for people who may not reach the server's files or secrets.

    No file is read, only `server.allowed_spec_urls` are fetched, and a secret goes only where the API sends it
    already or `[[ingest.allow]]` pairs it. `request_grants` asks the reviewer for more, within `[[ingest.grantable]]`.

    Give a spec's text or a URL, a manifest, or both; the text or URL then replaces the manifest's `spec`.
    """

    def __init__(self, services: Services) -> None:
        self._services = services

    def check(
        self,
        manifest_text: str | None = None,
        spec_text: str | None = None,
        url: str | None = None,
        name: str | None = None,
        *,
        request_grants: bool = False,
    ) -> Checked:
        """Say what would be onboarded. It stores nothing, and returns errors rather than raising them."""
        try:
            given = SubmittedSource(
                manifest=manifest_text, spec=spec_text, url=url, name=name, request_grants=request_grants
            )
            _, draft = submissions.read(self._services.ingester, given, vocabulary_of(self._services))
        except (InvalidSpec, InvalidArguments) as error:
            return Checked(ok=False, errors=tuple(problems(error, manifest_text)))
        return checked_version(draft)

    def draft(
        self, spec_text: str | None = None, url: str | None = None, name: str | None = None, *, file_name: str = ""
    ) -> str:
        """Return a commented manifest to submit with the same spec. `file_name` names a spec given as text."""
        from router.ingest.authoring.manifest_draft import draft_text

        ingester, given = self._services.ingester, SubmittedSource(spec=spec_text, url=url, name=name)
        source = given.load(submissions.confined_loader(ingester, vocabulary_of(self._services), given).sources)
        return draft_text(ingester, source, url or file_name or "uploaded")

    def try_mapping(
        self,
        manifest_text: str,
        spec_text: str | None = None,
        url: str | None = None,
        *,
        mapping: str,
        reply: str,
        inputs: str = "",
    ) -> Mapped:
        """Apply one of `Checked.mappings` to a reply's text, and to inputs in JSON. The provider is not called."""
        given = SubmittedSource(manifest=manifest_text, spec=spec_text, url=url, request_grants=True)
        return mapped_sample(self._services, given, mapping, reply, inputs)

    def pack(self, spec_text: str) -> list[str]:
        """Compress a spec into fields of a form, so that no server need keep it between steps."""
        return forms.pack(spec_text, self._services.settings.server.max_request_bytes)

    def unpack(self, parts: Sequence[str]) -> str:
        """Restore the spec that `pack` compressed."""
        return forms.unpack(parts, self._services.settings.server.max_request_bytes)

    def submit(
        self,
        manifest_text: str | None = None,
        spec_text: str | None = None,
        url: str | None = None,
        name: str | None = None,
        *,
        actor: str | None = None,
        request_grants: bool = False,
    ) -> OnboardReport:
        """Onboard it, with the usual review. A spec at a URL is synced within the same limits; a text never is."""
        actor = self._services.require_actor(actor)
        given = SubmittedSource(
            manifest=manifest_text, spec=spec_text, url=url, name=name, request_grants=request_grants
        )
        report = submissions.submit(self._services.ingester, given, actor)
        self._services.refresh_search()
        return report


def checked_version(draft: NewVersion) -> Checked:
    return Checked(
        ok=True,
        name=draft.manifest.name,
        title=draft.title,
        operations=tuple(
            CheckedOperation(
                method=operation.identity.method,
                path=operation.identity.path,
                summary=operation.summary,
                effect=operation.effect,
            )
            for operation in draft.operations
        ),
        warnings=tuple(draft.warnings),
        missing=tuple(draft.missing),
        mappings=tuple(submissions.mappings(draft)),
        grants=draft.grants,
    )


def vocabulary_of(services: Services) -> Vocabulary:
    """Return the vocabulary that a source would be onboarded with now."""
    return ontologies.for_onboarding(services.home, services.catalog.current()).vocabulary


def mapped_sample(services: Services, given: SubmittedSource, mapping: str, reply: str, inputs: str) -> Mapped:
    vocabulary = vocabulary_of(services)
    known = submissions.mappings(submissions.read(services.ingester, given, vocabulary)[1])
    if mapping not in known or not (capability := vocabulary.capability(known[mapping][0])):
        raise InvalidArguments("The manifest has no such mapping.", hint="Choose one that is under `provides`.")
    values = checked_inputs(capability, forms.json_object(inputs, "inputs")) if inputs.strip() else {}
    translation = CapabilityMapping(capability, known[mapping][1], values)
    try:
        arguments = translation.arguments(services.clock.now()) if values else None
        return Mapped(result=translation.result(forms.sample_reply(reply)), arguments=arguments)
    except (NoData, ValueError) as error:
        hint = "Compare the mapping's `each` and `result` with the sample."
        raise InvalidArguments(f"The sample gives no {capability.name}: {error}.", hint=hint) from None
