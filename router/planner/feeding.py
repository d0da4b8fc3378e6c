"""From the results of a step's producers to the arguments of its calls."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from router.model import exactjson, paths
from router.model.plans import Edge, PlanStep, Question, StepResult

Lineage = Mapping[str, tuple[str, int]]
"""By earlier step, which of its calls, and which item of that call's list, a value descends from."""
_MOST_ROWS = 10_000


@dataclass(frozen=True)
class Row:
    lineage: Lineage
    values: Mapping[str, Any]


def key_of(inputs: Mapping[str, Any]) -> str:
    return exactjson.content_hash(inputs)


def rows_for(step: PlanStep, produced: Mapping[str, Sequence[tuple[Lineage, StepResult]]]) -> list[Row]:
    """Values from two producers are paired only where they descend from the same items. Raises ValueError."""
    rows = [Row({}, {})]
    for producer in dict.fromkeys(edge.step for edge in step.takes.values()):
        edges = {argument: edge for argument, edge in step.takes.items() if edge.step == producer}
        offered = [row for lineage, result in produced[producer] for row in _rows(producer, lineage, result, edges)]
        paired = (
            Row({**one.lineage, **other.lineage}, {**one.values, **other.values})
            for one in rows
            for other in offered
            if all(other.lineage.get(name, place) == place for name, place in one.lineage.items())
        )
        rows = list(islice(paired, _MOST_ROWS))
    return rows


def narrowed(
    step: PlanStep,
    rows: list[Row],
    answers: Mapping[str, Any],
    produced: Mapping[str, Sequence[tuple[Lineage, StepResult]]],
) -> list[Row] | Question:
    """Rival matches need an answer, and so does a write that would be made more than once."""
    for argument, edge in step.takes.items():
        if not (edge.one or step.effect == "write"):
            continue
        answer = answers.get(f"{step.name}.{argument}", answers.get(argument))
        chosen = [row for row in rows if answer is not None and str(row.values[argument]) == str(answer)]
        options = list({key_of({"": row.values[argument]}): row.values[argument] for row in rows}.values())
        if not chosen and (len(options) > 1 or (options and answer is not None)):
            lists = [
                result.data if isinstance(result.data, list) else [result.data] for _, result in produced[edge.step]
            ]
            matches = tuple(item for items in lists for item in items)
            return Question(step=step.name, argument=argument, options=tuple(options), matches=matches)
        rows = chosen or rows
    return rows


def arguments_from(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """`body.a.b` goes inside the body."""
    arguments = {name: value for name, value in inputs.items() if not name.startswith("body.")}
    for name in inputs.keys() - arguments.keys():
        arguments = _with(arguments, name.split("."), inputs[name])
    return arguments


def _with(values: Any, steps: list[str], value: Any) -> Any:
    if not steps:
        return value
    values = values if isinstance(values, Mapping) else {}
    return {**values, steps[0]: _with(values.get(steps[0]), steps[1:], value)}


def _rows(producer: str, lineage: Lineage, result: StepResult, edges: Mapping[str, Edge]) -> list[Row]:
    whole = {"data": result.data, "headers": dict(result.headers), "inputs": arguments_from(result.inputs)}
    found = {argument: paths.search(edge.path, whole) for argument, edge in edges.items()}
    lists = {argument: value for argument, value in found.items() if isinstance(value, list) and edges[argument].many}
    lengths = {len(value) for value in lists.values()}
    if len(lengths) > 1:
        raise ValueError(f"{producer} gave lists of different lengths for {', '.join(lists)}")
    rows = []
    for index in range(lengths.pop() if lengths else 1):
        values = found | {argument: value[index] for argument, value in lists.items()}
        place = {producer: (key_of(result.inputs), 0)} | (
            {f"{producer}[]": (key_of(result.inputs), index)} if lists else {}
        )
        if None not in values.values():
            rows.append(Row({**lineage, **place}, values))
    return rows
