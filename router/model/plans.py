"""Plans, and what came of running one. Both round-trip through JSON."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Literal, Self

import msgspec

from router.exact import exactjson
from router.model import typed
from router.model.errors import InvalidArguments
from router.model.results import Effect

Aim = Literal["cheapest", "fastest"]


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
            message = f"This is no {cls.__name__.lower()}: {error}."
            raise InvalidArguments(message, hint="Pass what `to_json` gave, unchanged.") from None


@dataclass(frozen=True, kw_only=True)
class Edge:
    """One step's output feeds another's input."""

    step: str
    path: str
    """JMESPath over the producer's `data`, `headers` and `inputs`. With `many`, each value gives a call."""
    evidence: Literal["type", "link", "declared"]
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
    id: str
    """Its writes carry idempotency keys made from this, so running it twice repeats none."""
    want: tuple[str, ...]
    have: Mapping[str, Any]
    prefer: Aim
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
        from router.model.drawing import tree

        return tree(self)

    def mermaid(self) -> str:
        from router.model.drawing import mermaid

        return mermaid(self)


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


@dataclass(frozen=True, kw_only=True)
class Problem:
    """Why a step, or one of its calls, gave no result."""

    step: str
    code: str
    """An error's code; or `skipped`, `no_data` or `left_out`."""
    message: str
    hint: str = ""
    inputs: Mapping[str, Any] | None = None
    approval_id: str | None = None
    audit_id: str | None = None
    """The id of the call that failed, if one was made."""


@dataclass(frozen=True, kw_only=True)
class Question:
    """Several values fit where one is needed."""

    step: str
    argument: str
    options: tuple[Any, ...]
    matches: tuple[Any, ...]
    """What the producer said of them."""


@dataclass(frozen=True, kw_only=True)
class Execution(_Portable):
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
