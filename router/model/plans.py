"""Plans, their drawings as text, and the results of running them. Plans and results round-trip through JSON."""

import re
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, Literal, Self

import msgspec

from router.exact import exactjson, typed
from router.model.errors import InvalidArguments
from router.model.results import Effect

PlanPreference = Literal["cheapest", "fastest"]
Evidence = Literal["type", "link", "declared", "inferred"]


class _Portable:
    def to_json(self) -> str:
        return exactjson.text({**exactjson.plain(self), "types": list(typed.marks(self))}, indent=2)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        try:
            plain = exactjson.loads(text)
            marks = plain.pop("types", ()) if isinstance(plain, dict) else ()
            return msgspec.convert(typed.restored(plain, marks), cls, builtin_types=(Decimal,))
        except (ValueError, TypeError, msgspec.ValidationError) as error:
            message = f"The JSON is not a valid {cls.__name__.lower()}: {error}."
            raise InvalidArguments(message, hint="Pass what `to_json` gave, unchanged.") from None


@dataclass(frozen=True, kw_only=True)
class Edge:
    """A link by which one step's output feeds another's input."""

    step: str
    path: str
    """JMESPath over the producer's `data`, `headers` and `inputs`. With `many`, each value gives a call."""
    evidence: Evidence
    one: bool = False
    """The values are rival matches, so several of them make a question."""
    many: bool = False


@dataclass(frozen=True, kw_only=True)
class PlanStep:
    name: str
    """A capability or an operation. It occurs once in a plan."""
    effect: Effect
    provider: str
    """The operation that is expected to serve it."""
    takes: Mapping[str, Edge] = field(default_factory=dict)
    """By argument. The others come from the plan's `have`."""
    after: tuple[str, ...] = ()
    """All the steps that it waits for: its producers, earlier stages, and for a write, all that was wanted first."""
    cost: str | None = None
    latency_ms: int | None = None


@dataclass(frozen=True, kw_only=True)
class Plan(_Portable):
    """The steps that lead from what a caller has to what it wants."""

    id: str
    """Its writes carry idempotency keys made from this, so running it twice repeats none. See `renewed`."""
    want: tuple[str, ...]
    have: Mapping[str, Any]
    prefer: PlanPreference
    steps: tuple[PlanStep, ...]
    """Each comes after those that it waits for."""
    cost: tuple[str, ...]
    """The sum in each currency, counting one call for each step."""
    latency_ms: int
    """Along the slowest chain."""
    optimal: bool
    """False if the search stopped at its bound, so that a better plan may exist."""
    revision: int
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        """Draw each step under the last one that it waits for."""
        parents: dict[str, str | None] = {}
        for step in self.steps:
            parents[step.name] = next((name for name in reversed(parents) if name in step.after), None)

        def below(parent: str | None, indent: str) -> Iterator[str]:
            steps = [step for step in self.steps if parents[step.name] == parent]
            for step in steps:
                last = step is steps[-1]
                yield f"{indent}{'└─' if last else '├─'} {_line(step)}"
                yield from below(step.name, indent + ("   " if last else "│  "))

        latency = f"{self.latency_ms:,} ms" if self.latency_ms else ""
        estimate = " and ".join(filter(None, [" + ".join(self.cost), latency]))
        head = f"{', '.join(self.want)}: {f'about {estimate}' if estimate else 'no cost or latency is declared'}"
        return "\n".join([head, *below(None, ""), *(f"note: {note}" for note in self.notes)])

    def renewed(self) -> Self:
        """Return the same plan under a new id. Running that makes its writes again, as for a second payment."""
        return replace(self, id=str(uuid.uuid4()))

    def mermaid(self) -> str:
        """Return the plan as a Mermaid flowchart."""
        ids = {step.name: f"s{number}" for number, step in enumerate(self.steps, 1)}
        lines = ["flowchart LR"]
        for step in self.steps:
            label = _quoted(step.name)
            lines.append(f"  {ids[step.name]}" + (f"[[{label}]]" if step.effect == "write" else f"[{label}]"))
            for earlier in filter(ids.__contains__, step.after):
                fed = ", ".join(name for name, edge in step.takes.items() if edge.step == earlier)
                lines.append(f"  {ids[earlier]} {f'-->|{_quoted(fed)}|' if fed else '-.->'} {ids[step.name]}")
        return "\n".join(lines)


@dataclass(frozen=True, kw_only=True)
class StepResult:
    inputs: Mapping[str, Any]
    data: Any
    operation: str
    audit_id: str
    headers: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    complete: bool = True
    """False if pages were left unread."""
    repeated: bool = False
    """True for a write that was not sent, since an earlier run of the plan had made it. This is that run's result."""


@dataclass(frozen=True, kw_only=True)
class Problem:
    """Why a step, or one of its calls, gave no result."""

    step: str
    code: str
    """An error's code; or `skipped`, `no_data`, `left_out` or `already_made`."""
    message: str
    hint: str = ""
    inputs: Mapping[str, Any] | None = None
    approval_id: str | None = None
    audit_id: str | None = None
    """The id of the call that failed, if one was made."""
    confirmation_id: str | None = None


@dataclass(frozen=True, kw_only=True)
class Question:
    """A choice for the caller, because several values fit where one is needed."""

    step: str
    argument: str
    options: tuple[Any, ...]
    matches: tuple[Any, ...]
    """What the producer said of them."""


@dataclass(frozen=True, kw_only=True)
class Execution(_Portable):
    """The result of running a plan. Pass it back to `execute` to continue."""

    plan: Plan
    """As it stood at the end, after any replanning."""
    run_id: str
    complete: bool
    """True if everything that was wanted came, with nothing left out."""
    results: Mapping[str, list[StepResult]]
    """By step. Everything that was wanted has a list, perhaps an empty one."""
    problems: tuple[Problem, ...] = ()
    questions: tuple[Question, ...] = ()
    answers: Mapping[str, Any] = field(default_factory=dict)
    repeated: tuple[str, ...] = ()
    """The steps whose writes were not sent, since an earlier run of the plan had made them."""


def failed_call_label(problem: Problem, plan: Plan) -> str:
    """Name the call that had a problem. A read may be made for several values, so its inputs are added."""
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
    summary = ", ".join(str(figure) for figure in figures if figure)
    return step.name + (f" ({', '.join(takes)})" if takes else "") + (f": {summary}" if summary else "")


def _quoted(text: str) -> str:
    return '"' + re.sub(r"[^\w ./,-]", lambda found: f"#{ord(found[0])};", text) + '"'
