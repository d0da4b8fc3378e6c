"""Finds the figures in an answer that came neither from a reply nor from the user."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import ROUND_HALF_EVEN, ROUND_HALF_UP, Decimal
from functools import wraps
from typing import Any

from router.agent.definitions import ToolDefinition
from router.agent.figures import Figure, figures_in, values_in
from router.agent.origins import CodeReader, Origin
from router.model.errors import InvalidArguments, RouterError

_GIVING_NO_REPLY = ("find_tools", "browse_catalog", "describe_tool", "plan")
"""A spec's examples are not facts."""
_FIGURES_SHOWN = 10


class _Numbers:
    """A set of numbers, in which a figure is also found if it is one of them rounded, or as a percentage."""

    def __init__(self, values: Iterable[Decimal]) -> None:
        self._values = frozenset(values)
        self._rounded: dict[object, set[Decimal]] = {}

    def __contains__(self, figure: Figure) -> bool:
        readings = [figure.value, figure.value.scaleb(-2)] if figure.is_percentage else [figure.value]
        return any(value in self._values or value in self._rounded_like(value) for value in readings)

    def _rounded_like(self, example: Decimal) -> set[Decimal]:
        exponent = example.as_tuple().exponent
        if exponent not in self._rounded:
            rounded = self._rounded[exponent] = set()
            for value in self._values:
                with suppress(ArithmeticError):
                    rounded.update(value.quantize(example, rounding) for rounding in (ROUND_HALF_UP, ROUND_HALF_EVEN))
        return self._rounded[exponent]


class Evidence:
    """Collects one run's replies and computations. They are read only once an answer has a figure."""

    def __init__(self, tools: Sequence[ToolDefinition], given: Sequence[Any]) -> None:
        """`given` is what the user and the host said. The run must use `self.tools`, which note their replies."""
        giving = {tool.name for tool in tools if tool.name not in _GIVING_NO_REPLY}
        self.tools = [
            replace(tool, function=self._noting(tool.function)) if tool.name in giving else tool for tool in tools
        ]
        self._given = given
        self._code = CodeReader(giving)
        self._replies: list[Any] = []
        self._metadata: list[Any] = []
        """The values that came with the replies but are not their data, such as the status 200."""
        self._printed: list[tuple[str, Origin]] = []

    def note_code(self, code: str) -> None:
        self._code.read(code)

    def note_output(self, output: str) -> None:
        if self._replies and self._code.printed.uses_reply:
            self._printed.append((output, self._code.printed))

    def unsupported(self, answer: Any) -> tuple[str, ...]:
        """Return the figures of the latest step's answer that nothing supports, as they are written."""
        figures: list[Figure] = list(dict.fromkeys(figures_in(answer)))
        if self._replies and self._code.answered.uses_reply:
            written = _Numbers(self._code.answered.written)
            figures = [figure for figure in figures if figure in written]
        if not figures:
            return ()
        known = _Numbers(values_in([self._given, self._replies]) | self._computed())
        return tuple(dict.fromkeys(figure.text for figure in figures if figure not in known))

    def require_support(self, answer: Any) -> None:
        """Raise InvalidArguments, with a hint for the model, if the answer has an unsupported figure."""
        if figures := self.unsupported(answer):
            raise InvalidArguments(
                f"These figures came from no reply and not from the user: {', '.join(figures[:_FIGURES_SHOWN])}.",
                hint="Compute each from a reply's variable, or leave it out. Do not repeat a write.",
            )

    def _computed(self) -> set[Decimal]:
        """Return the figures that steps printed from replies, which the model may then copy."""
        computed: set[Decimal] = set()
        for output, origin in self._printed:
            written = _Numbers(origin.written)
            computed.update(figure.value for figure in figures_in(output) if figure not in written)
        return computed - values_in(self._metadata)

    def _noting(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def noting(*args: Any, **kwargs: Any) -> Any:
            try:
                result = function(*args, **kwargs)
            except RouterError as error:
                self._replies += filter(None, map(error.details.get, ("body", "partial", "status")))
                raise
            self._note(result)
            return result

        return noting

    def _note(self, result: Any) -> None:
        if isinstance(result, Mapping) and {"data", "audit_id"} <= result.keys():
            self._replies.append(result["data"])
            self._metadata += [result.get(name) for name in ("status", "inputs")]
        elif isinstance(result, Mapping) and {"plan", "results"} <= result.keys():
            self._metadata.append(result["plan"])
            self._replies += [question["options"] for question in result["questions"]]
            for results in result["results"].values():
                for step_result in results:
                    self._note(step_result)
        else:
            self._replies.append(result)
