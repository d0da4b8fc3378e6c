"""Having a model gloss the operations that need it. Each batch is committed, so a run can be resumed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from router.catalog import Revision, Version, notes
from router.exact import exactjson
from router.ingest.glossing import Gloss, operation_input, read_answer, system_prompt, user_prompt
from router.ingest.annotating import Annotator
from router.model.errors import AgentFailed
from router.model.notes import EnrichReport, NoteKind, Skipped
from router.model.progress import Progress

_BATCH = 10


@dataclass(frozen=True, kw_only=True)
class Enricher:
    annotator: Annotator
    model: str
    ask: Callable[[str, str], str]
    """From instructions and a question to the model's answer. Raises AgentFailed."""
    in_force: bool

    def enrich(self, revision: Revision, versions: Sequence[Version], progress: Progress) -> EnrichReport:
        batches, unchanged = self._plan(revision, versions)
        instructions = system_prompt(revision.vocabulary)
        total, enriched, number = sum(len(batch) for _, batch in batches), 0, revision.number
        skipped: list[Skipped] = []
        unknown: set[str] = set()
        for version, batch in batches:
            progress(enriched + len(skipped), total)
            try:
                reply = self.ask(instructions, user_prompt(version, batch))
            except AgentFailed as error:
                message = f"{error.message} {enriched} of {total} operations were enriched, and are kept."
                raise AgentFailed(message, hint=f"{error.hint} `router enrich` then goes on from there.") from None
            answers = read_answer(reply, [one["id"] for one in batch], revision.vocabulary)
            drafts: list[notes.Draft] = []
            for one in batch:
                if isinstance(answer := answers[one["id"]], str):
                    skipped.append(Skipped(operation=one["id"], reason=answer))
                    continue
                drafts += self._drafts(one, answer)
                unknown.update(answer.unknown_concepts)
                enriched += 1
            number = self.annotator.propose(drafts, in_force=self.in_force).revision
        if total:
            progress(total, total)
        return EnrichReport(
            revision=number,
            model=self.model,
            enriched=enriched,
            unchanged=unchanged,
            in_force=self.in_force,
            skipped=tuple(skipped),
            unknown_concepts=tuple(sorted(unknown)),
        )

    def _plan(
        self, revision: Revision, versions: Sequence[Version]
    ) -> tuple[list[tuple[Version, list[dict[str, Any]]]], int]:
        """A batch holds one API, so that no spec's text can sway what is written about another."""
        batches, unchanged = [], 0
        for version in versions:
            with self.annotator.database.read() as connection:
                done = notes.enriched(connection, version.api)
            every = [operation_input(listing) for listing in revision.listings(version)]
            due = [one for one in every if done.get(one["id"]) != exactjson.content_hash(one)]
            unchanged += len(every) - len(due)
            batches += [(version, due[start : start + _BATCH]) for start in range(0, len(due), _BATCH)]
        return batches, unchanged

    def _drafts(self, material: dict[str, Any], gloss: Gloss) -> Iterator[notes.Draft]:
        (api, _, name), basis = material["id"].partition("/"), exactjson.content_hash(material)
        written: list[tuple[NoteKind, str]] = [("gloss", gloss.text)]
        written += [("concept", concept) for concept in gloss.concepts]
        for kind, text in written:
            yield notes.Draft(api=api, name=name, kind=kind, text=text, origin="model", model=self.model, basis=basis)
