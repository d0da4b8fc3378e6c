"""Telling, from a model's code, what it computes from replies and what it wrote itself.

The sandbox does not trace values, so the code is read instead. That catches a model that invents a figure.
It is no defence against one that sets out to disguise a literal.
"""

import ast
import operator
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice, product
from typing import Any

from router.agent.figures import values_in

_ENDINGS = ("final_answer", "ask_user", "decline")
_AGGREGATES = ("sum", "len", "count")
_FIRST_ARGUMENT_ONLY = ("round", "format", "enumerate")
_RECEIVER_ONLY = ("quantize", "strftime", "split", "ljust", "rjust", "zfill")
_MOST_FOLDED = 100
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: operator.pow,
}


@dataclass(frozen=True)
class Origin:
    """Where a value comes from."""

    uses_reply: bool = False
    written: frozenset[Decimal] = frozenset()
    """The model's own figures that may stand in it: literals, and arithmetic on literals alone."""

    def __or__(self, other: "Origin") -> "Origin":
        return Origin(self.uses_reply or other.uses_reply, self.written | other.written)

    @property
    def without_figures(self) -> "Origin":
        return Origin(self.uses_reply)


class CodeReader:
    """Follows one run's variables from step to step."""

    def __init__(self, giving_replies: Collection[str]) -> None:
        self._giving_replies = giving_replies
        self._variables: dict[str, Origin] = {}
        self.printed = self.answered = Origin()
        """The origins of what the latest step prints, and of what it answers."""

    def read(self, code: str) -> None:
        self.printed = self.answered = Origin()
        try:
            statements = ast.parse(code).body
            for statement in statements:
                last = self._statement(statement, None)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            # Nothing that unreadable code gives counts as computed.
            self.printed = self.answered = Origin()
            return
        if statements and isinstance(statements[-1], ast.Expr):
            self.printed |= last

    def _statement(self, node: ast.AST, condition: Origin | None) -> Origin:
        """Read one statement. `condition` is the origin of what decides whether it runs, if anything does."""
        match node:
            case ast.Assign(targets, value):
                origin = self._of(value)
                for target in targets:
                    self._assign(target, origin, condition)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self._assign(target, self._of(value), condition)
            case ast.AugAssign(target, op, value):
                step = self._of(value) | (condition or Origin())
                total = _combined(self._of(target), op, step)
                if step.uses_reply:
                    # The start of a total and the step of a counter are not its result.
                    is_counter = isinstance(value, ast.Constant) and isinstance(value.value, int)
                    total = Origin(True, total.written - {Decimal(0)} - (step.written if is_counter else set()))
                self._assign(target, total, None)
            case ast.For(target, source):
                self._assign(target, origin := self._of(source), None)
                return self._block([*node.body, *node.orelse], origin.without_figures | (condition or Origin()))
            case ast.If(test) | ast.While(test):
                return self._block([*node.body, *node.orelse], self._of(test).without_figures | (condition or Origin()))
            case ast.FunctionDef(name):
                outer = dict(self._variables)
                self._variables |= {argument.arg: Origin(uses_reply=True) for argument in node.args.args}
                returned = self._block(node.body, Origin())
                self._variables = outer | {name: returned}
            case ast.Expr(ast.Call(ast.Attribute(receiver)) as call):
                # A method such as `append` may keep its arguments.
                self._assign(receiver, origin := self._of(call), condition or Origin())
                return origin
            case ast.expr():
                return self._of(node)
            case _:
                return self._block(ast.iter_child_nodes(node), condition)
        return Origin()

    def _block(self, nodes: Iterable[ast.AST], condition: Origin | None) -> Origin:
        return _union(self._statement(node, condition) for node in nodes)

    def _assign(self, target: ast.expr, origin: Origin, condition: Origin | None) -> None:
        match target:
            case ast.Name(name):
                earlier = Origin() if condition is None else condition | self._variables.get(name, Origin())
                self._variables[name] = origin | earlier
            case ast.Tuple(parts) | ast.List(parts):
                for part in parts:
                    self._assign(part, origin, condition)
            case ast.Subscript(whole) | ast.Attribute(whole) | ast.Starred(whole):
                self._assign(whole, origin, condition or Origin())

    def _of(self, node: ast.AST) -> Origin:
        match node:
            case ast.Constant(value):
                return Origin(written=values_in(value))
            case ast.Name(name):
                return self._variables.get(name, Origin(name in self._giving_replies))
            case ast.NamedExpr(target, value):
                self._assign(target, origin := self._of(value), None)
                return origin
            case ast.FormattedValue(value):
                return self._of(value)
            case ast.Subscript(whole, part):
                return self._of(whole) | self._of(part).without_figures
            case ast.BinOp(left, op, right):
                return _combined(self._of(left), op, self._of(right))
            case ast.IfExp(test, body, otherwise):
                return self._of(test).without_figures | self._of(body) | self._of(otherwise)
            case ast.Compare():
                return self._of_children(node).without_figures
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                for loop in node.generators:
                    self._assign(loop.target, self._of(loop.iter), None)
                return self._of_children(node)
            case ast.Call():
                return self._of_call(node)
        return self._of_children(node)

    def _of_children(self, node: ast.AST) -> Origin:
        return _union(map(self._of, ast.iter_child_nodes(node)))

    def _of_call(self, call: ast.Call) -> Origin:
        name = getattr(call.func, "id", None) or getattr(call.func, "attr", "")
        function = self._of(call.func)
        arguments = [self._of(argument) for argument in [*call.args, *call.keywords]]
        whole = _union([function, *arguments])
        if name == "print":
            self.printed |= whole
            return Origin()
        if name in _ENDINGS:
            self.answered |= whole
            return Origin()
        if name in self._giving_replies or (name in _AGGREGATES and whole.uses_reply):
            return whole.without_figures
        if name == "sum":
            return whole | Origin(written=frozenset([sum(whole.written, Decimal(0))]))
        if name in _RECEIVER_ONLY:
            return function | whole.without_figures
        if name in _FIRST_ARGUMENT_ONLY and isinstance(call.func, ast.Name):
            return _union(arguments[:1]) | whole.without_figures
        # A zero beside a reply is a default or a start, as in `row.get("fee", 0)`.
        return Origin(whole.uses_reply, whole.written - {Decimal(0)}) if whole.uses_reply else whole


def _union(origins: Iterable[Origin]) -> Origin:
    whole = Origin()
    for origin in origins:
        whole |= origin
    return whole


def _combined(left: Origin, op: ast.operator, right: Origin) -> Origin:
    both = left | right
    if both.uses_reply:
        # Only + and % can join texts, and so keep a literal as it is.
        return both if isinstance(op, ast.Add | ast.Mod) else both.without_figures
    folded = set()
    if calculate := _ARITHMETIC.get(type(op)):
        for pair in islice(product(left.written, right.written), _MOST_FOLDED):
            with suppress(ArithmeticError):
                folded.add(abs(calculate(*pair)))
    return both | Origin(written=frozenset(folded))
