"""Warning of a step that policy will stop because of what the plan's earlier steps read."""

from collections.abc import Iterator, Sequence

from router.model.call_context import CallContext
from router.model.plans import PlanStep
from router.policy import CallerAccess
from router.policy.entities import classifications_read

_EFFECTS = {"denied": "be denied", "needs_approval": "wait for approval"}


def notes_on_reads(steps: Sequence[PlanStep], access: CallerAccess) -> Iterator[str]:
    """Yield a note for each such step. It is no refusal, since another provider may serve either step."""
    if not access.policy.reads_run:
        return
    at_start = access.read_so_far()
    once_done: dict[str, CallContext] = {}
    for step in steps:
        known = at_start
        for name in step.after:
            known |= once_done[name]
        once_done[step.name] = known
        if (entry := access.revision.entry(step.provider)) is None:
            continue
        decision = access.decide(entry, {}, known)
        if step.after and decision.verdict in _EFFECTS and access.policy.rests_on_run(decision):
            yield f"{step.name} will {_EFFECTS[decision.verdict]} after {', '.join(step.after)}: {decision.reason}."
        once_done[step.name] |= CallContext(
            classifications=set(classifications_read(entry.config)), apis={entry.operation.api}
        )
