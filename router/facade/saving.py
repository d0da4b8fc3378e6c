"""Proposes a good answer as a workflow: from the run's transcript to a change that waits for review."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from router.agent.saving import Accepted, Examiner
from router.agent.transcripts import ANSWERS_KEPT, Transcript
from router.catalog import Revision
from router.exact import exactjson
from router.facade.context import CallerContext
from router.facade.enrichment import asker
from router.facade.services import Services
from router.ingest.publish import submissions
from router.model.changes import ProposedWorkflow
from router.model.errors import Conflict, InvalidArguments
from router.model.personal import words_of
from router.model.results import Answer

_NAME = re.compile(r"[a-z][a-z0-9-]{0,59}")
_WORKFLOW_ID = "run"


def propose_workflow(services: Services, answer: Answer, name: str, model: Any, actor: str | None) -> ProposedWorkflow:
    transcript = _transcript(services, answer)
    context = CallerContext(services, transcript.caller, transcript.run)
    access = context.access()
    _check_name(name, access.revision)
    tokens = services.gateway.privacy.store.of(transcript.caller, transcript.run)

    def matches(values: Sequence[Any], words: str) -> list[Any]:
        # As in the run itself, a model may not try words of its own against masked values.
        if not words_of(words) <= words_of(transcript.question):
            raise InvalidArguments("These words are not the user's.", hint="Give `matches` words of the question.")
        return [values[place] for place in tokens.matches(values, words, is_counted=False)]

    examiner = Examiner(
        transcript=transcript,
        answer=answer,
        unmask=tokens.unmask,
        matches=matches,
        providers=lambda called: _reached(context, called),
        public=list(_public_values(services, access.revision, transcript)),
    )
    if examiner.values({}).is_in(name):
        raise InvalidArguments("The name holds a value of this customer's.", hint="Name it for what it does.")
    accepted = examiner.accept(asker(services, model))
    document = exactjson.text(_document(name, accepted), indent=2)
    given = submissions.SubmittedSource(spec=document, name=name)
    report = submissions.submit(services.ingester, given, actor, always_review=True)
    return ProposedWorkflow(
        operation=f"{name}/{_WORKFLOW_ID}",
        proposal=report.proposal,
        code=accepted.draft.code,
        operations=accepted.operations,
        example=tokens.unmask(accepted.draft.example),
        document=document,
        tries=accepted.tries,
    )


def _transcript(services: Services, answer: Answer) -> Transcript:
    if not isinstance(answer, Answer) or answer.status != "answered":
        raise InvalidArguments("Only a question that was answered can be saved.", hint="Pass what `ask` returned.")
    if (transcript := services.transcripts.of(answer)) is None:
        raise InvalidArguments(
            "The replies behind this answer are not kept, so no function could be checked against them.",
            hint=f"Pass one of the last {ANSWERS_KEPT} answers that a model gave to `ask` in this router, "
            "outside a conversation.",
        )
    if not transcript.is_whole:
        raise InvalidArguments(
            "The run executed a plan or resumed an approved call, which a Python body cannot do.",
            hint="Save the plan as Arazzo, or ask again with instructions to use only call_api.",
        )
    if not transcript.exchanges:
        raise InvalidArguments("The run made no call, so there is nothing to save.", hint="Ask what needs an API.")
    return transcript


def _check_name(name: str, revision: Revision) -> None:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        hint = "Use up to 60 lower-case letters, digits and hyphens, as in monthly-spending."
        raise InvalidArguments("That is not a name for a workflow.", hint=hint)
    entries = [revision.entry(operation.id) for operation in revision.operations(name)]
    is_saved = all(one and one.operation.id == f"{name}/{_WORKFLOW_ID}" and one.workflow for one in entries)
    if not is_saved:
        raise Conflict(f"The catalog has an API named {name}, which this would replace.", hint="Choose another name.")


def _reached(context: CallerContext, called: str) -> list[str]:
    """Return the ids of the operations that a name can reach for the run's caller."""
    access = context.access()
    entry = access.revision.entry(called)
    return [one.operation.id for one in ([entry] if entry else access.providers(called))]


def _public_values(services: Services, revision: Revision, transcript: Transcript) -> Iterator[Any]:
    """Yield what the run's APIs say to everyone: their names, and their specs' enums and field names."""
    for api in {exchange.result.operation.partition("/")[0] for exchange in transcript.exchanges}:
        yield api
        if version := revision.version(api):
            yield from _listed(services.catalog.versions.spec(version.spec_hash).context.document)


def _listed(node: Any) -> Iterator[Any]:
    if isinstance(node, dict):
        for key in ("enum", "x-namespaced-enum", "properties"):
            if isinstance(node.get(key), list | dict):
                yield from node[key]
        if "const" in node:
            yield node["const"]
        node = list(node.values())
    for item in node if isinstance(node, list) else ():
        yield from _listed(item)


def _document(name: str, accepted: Accepted) -> dict[str, Any]:
    draft = accepted.draft
    workflow = {
        "workflowId": _WORKFLOW_ID,
        "summary": draft.description.partition("\n")[0],
        "description": draft.description,
        "inputs": draft.inputs,
        "x-operations": list(accepted.operations),
        "x-outputs": accepted.outputs,
        "x-python": draft.code,
    }
    return {"arazzo": "1.0.1", "info": {"title": name, "version": "1"}, "workflows": [workflow]}
