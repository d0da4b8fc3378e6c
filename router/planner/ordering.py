"""Which steps wait for which: producers, the stages of a business process, and writes one at a time."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from router.catalog import Entry
from router.model.errors import NoPlan
from router.model.plans import Edge
from router.model.vocabulary import Process, Vocabulary
from router.planner.actions import Action, ActionGraph

Takes = Mapping[str, Mapping[str, Edge]]


def order(
    actions: Sequence[Action], takes: Takes, want: Sequence[str], vocabulary: Vocabulary
) -> dict[str, tuple[str, ...]]:
    """Return what each step waits for, with the steps in an order that could run.

    A write waits for everything that is wanted before it, except what needs that write to come first.
    """
    after = {action.name: {edge.step for edge in takes[action.name].values()} for action in actions}
    for process in vocabulary.processes.values():
        staged = [stage for stage in _stages(process, actions, vocabulary) if stage]
        for earlier, later in pairwise(staged):
            for name in later:
                after[name] |= set(earlier) - set(later)
    writing = {action.name for action in actions if action.writes}
    wanted = [name for name in want if name in after]
    for place, name in enumerate(wanted):
        if name in writing:
            after[name] |= {earlier for earlier in wanted[:place] if name not in predecessors(after[earlier], after)}
    names = _sorted(after)
    writes = [name for name in names if name in writing]
    for first, second in pairwise(writes):
        after[second].add(first)
    return {name: tuple(sorted(after[name])) for name in names}


def process_notes(actions: Sequence[Action], vocabulary: Vocabulary) -> Iterator[str]:
    """Yield a note for each business process whose earlier stages the plan leaves out before a write."""
    for process in vocabulary.processes.values():
        stages = _stages(process, actions, vocabulary)
        written = [
            n for n, stage in enumerate(stages) if any(action.writes and action.name in stage for action in actions)
        ]
        if missing := [process.steps[n] for n in range(max(written, default=0)) if not stages[n]]:
            yield f"In the process {process}, this plan leaves out {', '.join(missing)}."


def check_exclusions(actions: Sequence[Action], graph: ActionGraph, sees: Callable[[Entry], bool]) -> None:
    """Raise NoPlan if two actions exclude each other. Hidden providers are ignored, so that no error names one."""
    owners = {
        name: action.name
        for action in actions
        for name in (action.name, *(entry.operation.id for entry in filter(sees, action.providers)))
    }
    for action in actions:
        for entry in filter(sees, action.providers):
            for name in entry.config.excludes:
                if (other := owners.get(graph.resolve_from(entry, name) or "")) not in (None, action.name):
                    message = f"{action.name} and {other} exclude each other, by the manifest of {entry.operation.api}."
                    raise NoPlan(message, hint="Ask for one of them.")


def _stages(process: Process, actions: Sequence[Action], vocabulary: Vocabulary) -> list[list[str]]:
    """Return the names of the actions at each stage of a process, by the types that they are declared to deliver."""
    types = {
        action.name: {
            vocabulary.former_names.get(name, name) for entry in action.providers for name in entry.config.delivers
        }
        | {action.name}
        for action in actions
    }
    stage = {name: _stage(process, own, vocabulary) for name, own in types.items()}
    return [[name for name, at in stage.items() if at == step] for step in process.steps]


def _stage(process: Process, types: set[str], vocabulary: Vocabulary) -> str | None:
    exact = [step for step in process.steps if step in types]
    return next(iter(exact or [step for step in process.steps if not types.isdisjoint(vocabulary.family(step))]), None)


def predecessors(names: Collection[str], after: Mapping[str, Collection[str]]) -> set[str]:
    """Return these steps, and every step that they wait for, however far back."""
    found, waiting = set(names), list(names)
    while waiting:
        new = set(after[waiting.pop()]) - found
        found |= new
        waiting += new
    return found


def _sorted(after: Mapping[str, set[str]]) -> list[str]:
    """Sort the steps topologically, and otherwise keep the order given. Raises NoPlan for a cycle."""
    try:
        TopologicalSorter(after).prepare()
    except CycleError as error:
        message = f"These steps wait for one another: {', '.join(error.args[1])}."
        raise NoPlan(message, hint="Give one of their inputs in `have`, or correct the process.") from None
    given = list(after)
    names: dict[str, None] = {}
    waiting = given[::-1]
    while waiting:
        if earlier := after[waiting[-1]] - names.keys():
            waiting += sorted(earlier, key=given.index, reverse=True)
        else:
            names[waiting.pop()] = None
    return list(names)
