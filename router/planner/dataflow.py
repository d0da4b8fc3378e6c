"""Turns the results of earlier steps into the arguments of a step's calls."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from router.exact import exactjson, paths
from router.model.plans import Edge, PlanStep, Question, StepResult
from router.planner.issuing import IssuerTracker

Lineage = Mapping[str, tuple[str, int]]
"""By earlier step or known list, which of its calls, and which item of that call's list, a value descends from."""
_MAX_ROWS = 10_000


@dataclass(frozen=True)
class ArgumentRow:
    """The arguments of one call, and the earlier results that they came from."""

    lineage: Lineage
    values: Mapping[str, Any]


def inputs_hash(inputs: Mapping[str, Any]) -> str:
    return exactjson.content_hash(inputs)


def rows_for(
    step: PlanStep,
    produced: Mapping[str, Sequence[tuple[Lineage, StepResult]]],
    lists: Mapping[str, Sequence[Any]],
    tracker: IssuerTracker,
) -> list[ArgumentRow]:
    """Return one row for each call that a step should make. Raises ValueError if lists cannot be paired.

    Values from two sources are paired only where they descend from the same items, and have the same issuer.
    """
    sources = [_known_rows(argument, values) for argument, values in lists.items()]
    for producer in dict.fromkeys(edge.step for edge in step.takes.values()):
        edges = {argument: edge for argument, edge in step.takes.items() if edge.step == producer}
        sources.append(
            [row for lineage, result in produced[producer] for row in _rows(producer, lineage, result, edges, tracker)]
        )
    rows = [ArgumentRow({}, {})]
    for offered in sources:
        paired = (
            ArgumentRow({**row.lineage, **other.lineage}, {**row.values, **other.values})
            for row in rows
            for other in offered
            if all(other.lineage.get(name, place) == place for name, place in row.lineage.items())
            and tracker.agree(row.values, other.values)
        )
        rows = list(islice(paired, _MAX_ROWS))
    return rows


def under_same_parents(
    rows: Sequence[ArgumentRow],
    given: Mapping[str, Any],
    producer: str,
    produced: Sequence[tuple[Lineage, StepResult]],
    parents: Mapping[str, str],
) -> list[ArgumentRow]:
    """Keep the rows whose nested id was listed under the parent that they name, as a statement is under its account.

    `parents` pairs the step's arguments with the producer's.
    """
    asked = {inputs_hash(result.inputs): result.inputs for _, result in produced}

    def fits(row: ArgumentRow) -> bool:
        own, theirs = {**given, **row.values}, asked[row.lineage[producer][0]]
        return all(str(own[a]) == str(theirs[b]) for a, b in parents.items() if a in own and b in theirs)

    return list(filter(fits, rows))


def resolve_ambiguity(
    step: PlanStep,
    rows: list[ArgumentRow],
    answers: Mapping[str, Any],
    produced: Mapping[str, Sequence[tuple[Lineage, StepResult]]],
    issuer_key: str,
) -> list[ArgumentRow] | Question:
    """Narrow the rows by the caller's answers, or return the question that must be answered first.

    A lookup with several matches needs an answer, and so does a write that would be made more than once. An answer is
    one value, or a list with one value for each lookup that was ambiguous.
    """
    choices = {argument: edge for argument, edge in step.takes.items() if edge.one or step.effect == "write"}
    if choices and all(issuer_key in row.values for row in rows):
        # Two banks may use the same id.
        choices[issuer_key] = next(iter(choices.values()))
    for argument, edge in choices.items():
        answer = answers.get(f"{step.name}.{argument}", answers.get(argument))
        wanted = set() if answer is None else set(map(str, answer if isinstance(answer, list) else [answer]))
        groups: dict[Any, list[ArgumentRow]] = {}
        for row in rows:
            # The matches of different lookups are not rivals, unless one write must be chosen among them all.
            groups.setdefault(None if step.effect == "write" else row.lineage[edge.step], []).append(row)
        rows = []
        for rivals in groups.values():
            chosen = [row for row in rivals if str(row.values[argument]) in wanted]
            refused = bool(wanted) and not chosen and len(groups) == 1
            if refused or len(_options(chosen or rivals, argument)) > 1:
                matches = _matches(rivals, edge.step, produced[edge.step])
                return Question(step=step.name, argument=argument, options=_options(rivals, argument), matches=matches)
            rows += chosen or rivals
    return rows


def _options(rows: Sequence[ArgumentRow], argument: str) -> tuple[Any, ...]:
    return tuple({inputs_hash({"": row.values[argument]}): row.values[argument] for row in rows}.values())


def _matches(
    rows: Sequence[ArgumentRow], producer: str, produced: Sequence[tuple[Lineage, StepResult]]
) -> tuple[Any, ...]:
    replies = {inputs_hash(result.inputs): result.data for _, result in produced}
    bodies = (replies[key] for key in dict.fromkeys(row.lineage[producer][0] for row in rows))
    return tuple(item for data in bodies for item in (data if isinstance(data, list) else [data]))


def arguments_from(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Turn a step's flat inputs into a call's arguments, nesting `body.a.b` inside the body."""
    arguments = {name: value for name, value in inputs.items() if not name.startswith("body.")}
    for name in inputs.keys() - arguments.keys():
        arguments = paths.with_value(arguments, name.split("."), inputs[name])
    return arguments


def _known_rows(argument: str, values: Sequence[Any]) -> list[ArgumentRow]:
    source = inputs_hash({argument: values})
    return [ArgumentRow({source: (source, index)}, {argument: value}) for index, value in enumerate(values)]


def _rows(
    producer: str, lineage: Lineage, result: StepResult, edges: Mapping[str, Edge], tracker: IssuerTracker
) -> Iterator[ArgumentRow]:
    for issuer, data in tracker.by_issuer(producer, result).items():
        if (carried := tracker.carried(producer, issuer)) is not None:
            for row in _issuers_rows(producer, issuer, replace(result, data=data), edges):
                yield ArgumentRow({**lineage, **row.lineage}, {**row.values, **carried})


def _issuers_rows(producer: str, issuer: str, result: StepResult, edges: Mapping[str, Edge]) -> list[ArgumentRow]:
    document = {"data": result.data, "headers": dict(result.headers), "inputs": arguments_from(result.inputs)}
    selected = {argument: paths.search(edge.path, document) for argument, edge in edges.items()}
    lists = {
        argument: value for argument, value in selected.items() if isinstance(value, list) and edges[argument].many
    }
    lengths = {len(value) for value in lists.values()}
    if len(lengths) > 1:
        raise ValueError(f"{producer} gave lists of different lengths for {', '.join(lists)}")
    rows = []
    for index in range(lengths.pop() if lengths else 1):
        values = selected | {argument: value[index] for argument, value in lists.items()}
        origin = {producer: (inputs_hash(result.inputs), 0)} | (
            {f"{producer}[]": (f"{inputs_hash(result.inputs)} {issuer}", index)} if lists else {}
        )
        if None not in values.values():
            rows.append(ArgumentRow(origin, values))
    return rows
