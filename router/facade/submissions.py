"""Onboarding for those who are not trusted with the server itself: `router.submissions`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from router.facade.services import Services
from router.ingest import ontologies, submitting
from router.ingest.submitting import Submitted
from router.model.errors import InvalidArguments, InvalidSpec
from router.model.people import require_actor
from router.model.results import Effect, OnboardReport
from router.model.vocabulary import Vocabulary

_NEXT_PROBLEM = re.compile(r"(?<=[.?]) (?=unknown key `|`[^`]+`(?:: | is required| names `))")


@dataclass(frozen=True, kw_only=True)
class Problem:
    message: str
    hint: str
    line: int | None = None
    """In the manifest, from 1."""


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


class Submissions:
    """No file is read, only `server.allowed_spec_urls` are fetched, and only `[[ingest.allow]]` secrets are used.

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
    ) -> Checked:
        """Stores nothing, and returns what is wrong rather than raising it."""
        try:
            given = Submitted(manifest=manifest_text, spec=spec_text, url=url, name=name)
            _, draft = submitting.read(self._services.ingester, given, self._vocabulary())
        except (InvalidSpec, InvalidArguments) as error:
            return Checked(ok=False, errors=tuple(_problems(error, manifest_text)))
        return Checked(
            ok=True,
            name=draft.manifest.name,
            title=draft.title,
            operations=tuple(
                CheckedOperation(
                    method=one.identity.method, path=one.identity.path, summary=one.summary, effect=one.effect
                )
                for one in draft.operations
            ),
            warnings=tuple(draft.warnings),
            missing=tuple(draft.missing),
        )

    def draft(self, spec_text: str | None = None, url: str | None = None, name: str | None = None) -> str:
        """The text of a commented manifest, to submit with the same spec."""
        from router.ingest.templating import draft_text

        ingester, given = self._services.ingester, Submitted(spec=spec_text, url=url, name=name)
        source = given.load(submitting.loader(ingester, self._vocabulary(), spec_text).sources)
        return draft_text(ingester, source, url or "uploaded")

    def submit(
        self,
        manifest_text: str | None = None,
        spec_text: str | None = None,
        url: str | None = None,
        name: str | None = None,
        *,
        actor: str | None = None,
    ) -> OnboardReport:
        """Reviewed like any onboarding. A spec at a URL is synced within the same limits; a text never is."""
        actor = require_actor(self._services.settings.environment, actor)
        given = Submitted(manifest=manifest_text, spec=spec_text, url=url, name=name)
        report = submitting.submit(self._services.ingester, given, actor)
        self._services.refresh_search()
        return report

    def _vocabulary(self) -> Vocabulary:
        return ontologies.for_onboarding(self._services.home, self._services.catalog.current()).vocabulary


def _problems(error: InvalidSpec | InvalidArguments, manifest: str | None) -> Iterator[Problem]:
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
