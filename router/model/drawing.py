"""A plan as text."""

import re
from collections.abc import Iterator

from router.exact import exactjson
from router.model.plans import Plan, PlanStep, Problem


def tree(plan: Plan) -> str:
    """Each step stands under the last one that it waits for."""
    parents: dict[str, str | None] = {}
    for step in plan.steps:
        parents[step.name] = next((name for name in reversed(parents) if name in step.after), None)

    def below(parent: str | None, indent: str) -> Iterator[str]:
        steps = [step for step in plan.steps if parents[step.name] == parent]
        for step in steps:
            last = step is steps[-1]
            yield f"{indent}{'└─' if last else '├─'} {_line(step)}"
            yield from below(step.name, indent + ("   " if last else "│  "))

    head = f"{', '.join(plan.want)}: about {' + '.join(plan.cost) or 'no declared cost'} and {plan.latency_ms:,} ms"
    return "\n".join([head, *below(None, ""), *(f"note: {note}" for note in plan.notes)])


def mermaid(plan: Plan) -> str:
    ids = {step.name: f"s{number}" for number, step in enumerate(plan.steps, 1)}
    lines = ["flowchart LR"]
    for step in plan.steps:
        label = _quoted(step.name)
        lines.append(f"  {ids[step.name]}" + (f"[[{label}]]" if step.effect == "write" else f"[{label}]"))
        for earlier in filter(ids.__contains__, step.after):
            fed = ", ".join(name for name, edge in step.takes.items() if edge.step == earlier)
            lines.append(f"  {ids[earlier]} {f'-->|{_quoted(fed)}|' if fed else '-.->'} {ids[step.name]}")
    return "\n".join(lines)


def call_of(problem: Problem, plan: Plan) -> str:
    """A read may be made for several values, so it goes with its inputs."""
    reads = any(step.name == problem.step and step.effect == "read" for step in plan.steps)
    return f"{problem.step} {exactjson.text(problem.inputs)}" if reads and problem.inputs else problem.step


def _line(step: PlanStep) -> str:
    takes = [
        f"{'each ' if edge.many and not edge.one else ''}{name} from {edge.step}" for name, edge in step.takes.items()
    ]
    figures = [
        step.provider != step.name and f"by {step.provider}",
        step.effect == "write" and "a write",
        step.cost,
        step.latency_ms is not None and f"{step.latency_ms:,} ms",
    ]
    said = ", ".join(str(one) for one in figures if one)
    return step.name + (f" ({', '.join(takes)})" if takes else "") + (f": {said}" if said else "")


def _quoted(text: str) -> str:
    return '"' + re.sub(r"[^\w ./,-]", lambda found: f"#{ord(found[0])};", text) + '"'
