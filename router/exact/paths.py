"""JMESPath over exact numbers. As shipped, the library truncates a Decimal or refuses it, and bounds no work."""

import decimal
import math
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any

import jmespath
from jmespath import functions, visitor
from jmespath.exceptions import JMESPathError

from router.exact import exactjson

_MAX_LENGTH = 2000
_MAX_NESTING = 100
_BASE_STEPS = 100_000
_STEPS_PER_VALUE = 20
_MAX_STEPS = 5_000_000
_CHARACTERS_PER_STEP = 16
_CONSTANT_TIME = frozenset({"length", "type", "not_null", "to_array", "input", "get", "root", "parent"})
_PLAIN_PATH = frozenset({"field", "subexpression", "index_expression", "index", "current", "identity"})
_STARTS_WITH_A_PATH = frozenset(
    {"subexpression", "index_expression", "projection", "filter_projection", "flatten", "pipe"}
)
_EXACT = decimal.Context(prec=100, Emax=100, Emin=-100, traps=[decimal.Inexact, decimal.InvalidOperation])
_ROUNDED = decimal.Context(prec=28, Emax=100, Emin=-100, traps=[decimal.Overflow, decimal.Underflow])
_NUMERIC: Any = {"types": ["number", "string", "null"]}


class _TooCostly(Exception):
    """An evaluation went past a limit. The message says which."""


class _BadValue(Exception):
    """A function cannot use a value. The message says why, without quoting it."""


class Document:
    """A whole reply, which `root()` and `parent()` read while an expression is evaluated on one of its parts."""

    def __init__(self, root: Any) -> None:
        self.root = root

    @cached_property
    def parents(self) -> dict[int, Any]:
        """By the identity of each object, the nearest object that holds it."""
        parents = {}
        waiting: list[tuple[Any, Any]] = [(self.root, None)]
        while waiting:
            value, holder = waiting.pop()
            if isinstance(value, dict):
                parents[id(value)] = holder
                waiting += ((member, value) for member in value.values())
            elif isinstance(value, list):
                waiting += ((item, holder) for item in value)
        return parents


class _Budget:
    """The steps of one evaluation. A step is one node of the expression on one value, or one value read or made."""

    def __init__(self, data: Any) -> None:
        self._data = data
        self._spent = 0
        self._allowed = _BASE_STEPS
        self._has_measured = False

    def spend(self, steps: int) -> None:
        self._spent += steps
        if self._spent <= self._allowed:
            return
        if not self._has_measured:
            # Few evaluations get this far, so the others never pay for measuring their data.
            self._has_measured = True
            for size in _sizes_by_level(self._data):
                self._allowed = min(self._allowed + size * _STEPS_PER_VALUE, _MAX_STEPS)
                if self._allowed == _MAX_STEPS:
                    break
        if self._spent > self._allowed:
            raise _TooCostly(f"it takes more than {self._allowed:,} steps")

    def spend_on(self, value: Any) -> None:
        """Pay for reading all of a value. A part that occurs twice counts twice, as it does when it is written out."""
        for size in _sizes_by_level(value):
            self.spend(size)


def _sizes_by_level(value: Any) -> Iterator[int]:
    """Yield a value's size in steps, one level of nesting at a time, so that a caller can stop early."""
    level = [value]
    for _ in range(exactjson.MAX_DEPTH + 1):
        yield sum(map(_own_size, level))
        inner: list[Any] = []
        for item in level:
            if isinstance(item, dict):
                inner += item
                inner += item.values()
            elif isinstance(item, list):
                inner += item
        if not (level := inner):
            return
    raise _TooCostly(f"a value is nested more than {exactjson.MAX_DEPTH} levels deep")


def _own_size(value: Any) -> int:
    if isinstance(value, str | bytes):
        return len(value) // _CHARACTERS_PER_STEP
    if isinstance(value, list | dict):
        return len(value)
    if isinstance(value, Decimal):
        return len(str(value)) // _CHARACTERS_PER_STEP
    # Turning a long integer into text or a Decimal takes quadratic time.
    return (value.bit_length() // 256) ** 2 + value.bit_length() // 64 if isinstance(value, int) else 0


def _computable(number: Any) -> Any:
    if isinstance(number, int | Decimal) and exactjson.has_too_many_digits(number):
        raise _TooCostly(f"a number has more than {exactjson.MAX_DIGITS} digits")
    return number


class _Functions(functions.Functions):
    def __init__(self, inputs: Mapping[str, Any], document: Document, budget: _Budget) -> None:
        self._inputs = inputs
        self._document = document
        self._budget = budget

    def call_function(self, function_name: str, resolved_args: Any) -> Any:
        if function_name not in _CONSTANT_TIME:
            for argument in resolved_args:
                self._budget.spend_on(argument)
        return super().call_function(function_name, resolved_args)

    def _get_allowed_pytypes(self, types: list[str]) -> tuple[list[str], list[list[str]]]:
        allowed, subtypes = super()._get_allowed_pytypes(types)  # type: ignore[misc]
        return _with_decimal(allowed), [_with_decimal(names) for names in subtypes]

    def _convert_to_jmespath_type(self, pyobject: str) -> str:
        return "number" if pyobject == "Decimal" else functions.TYPES_MAP.get(pyobject, "unknown")

    @functions.signature({"types": ["string"]})
    def _func_input(self, name: str) -> Any:
        return self._inputs.get(name)

    @functions.signature({"types": ["string"]})
    def _func_upper(self, text: str) -> str:
        return text.upper()

    @functions.signature()
    def _func_root(self) -> Any:
        return self._document.root

    @functions.signature({"types": ["object", "null"]})
    def _func_parent(self, part: Any) -> Any:
        return self._document.parents.get(id(part))

    @functions.signature({"types": ["object", "null"]}, {"types": ["string", "null"]})
    def _func_get(self, members: dict[str, Any] | None, key: str | None) -> Any:
        return members.get(key) if members and key is not None else None

    @functions.signature(_NUMERIC, _NUMERIC)
    def _func_add(self, left: Any, right: Any) -> Decimal | None:
        return self._calculate(_EXACT.add, left, right)

    @functions.signature(_NUMERIC, _NUMERIC)
    def _func_subtract(self, left: Any, right: Any) -> Decimal | None:
        return self._calculate(_EXACT.subtract, left, right)

    @functions.signature(_NUMERIC, _NUMERIC)
    def _func_multiply(self, left: Any, right: Any) -> Decimal | None:
        return self._calculate(_EXACT.multiply, left, right)

    @functions.signature(_NUMERIC, _NUMERIC)
    def _func_divide(self, left: Any, right: Any) -> Decimal | None:
        if self._func_to_number(right) == 0:
            return None
        try:
            return self._calculate(_EXACT.divide, left, right)
        except _BadValue:
            return self._calculate(_ROUNDED.divide, left, right)

    @functions.signature(_NUMERIC)
    def _func_negate(self, number: Any) -> Decimal | None:
        return self._calculate(_EXACT.minus, number)

    @functions.signature(_NUMERIC, {"types": []}, {"types": []}, {"types": []})
    def _func_signed(self, amount: Any, flag: Any, negative: Any, positive: Any) -> Decimal | None:
        size = self._calculate(_EXACT.abs, amount)
        if size is None or size == 0 or _is_among(flag, positive):
            return size
        if _is_among(flag, negative):
            return size.copy_negate()
        raise _BadValue("signed() got a flag that is neither of its two values")

    @functions.signature(_NUMERIC, {"types": ["string", "null"]})
    def _func_from_minor(self, amount: Any, currency: str | None) -> Decimal | None:
        if amount is None or currency is None:
            return None
        # The library parses the standard's whole table when it is imported.
        from iso4217 import Currency

        try:
            exponent = Currency(currency.upper()).exponent
        except ValueError:
            exponent = None
        if exponent is None:
            raise _BadValue("from_minor() got a currency that has no minor unit in ISO 4217")
        return self._calculate(_EXACT.scaleb, amount, -exponent)

    def _calculate(self, operation: Callable[..., Decimal], *values: Any) -> Decimal | None:
        """Apply an operation to numbers, which may be written as text. The result is null if one is absent."""
        if any(value is None or value == "" for value in values):
            return None
        numbers = [self._func_to_number(value) for value in values]
        if None in numbers:
            raise _BadValue("arithmetic got text that is not a number")
        try:
            return Decimal(format(operation(*numbers), "f"))
        except ArithmeticError:
            raise _BadValue(f"a result has more than {_EXACT.prec} digits") from None

    @functions.signature({"types": []})
    def _func_to_number(self, value: Any) -> int | Decimal | None:
        if isinstance(value, bool) or not isinstance(value, str | int | Decimal):
            return None
        try:
            number = Decimal(value)
        except ArithmeticError:
            return None
        if not number.is_finite():
            return None
        _computable(number)
        return int(number) if number.as_tuple().exponent == 0 else number

    @functions.signature({"types": []})
    def _func_to_string(self, value: Any) -> str:
        return value if isinstance(value, str) else exactjson.dumps(value).decode()

    @functions.signature({"types": ["array-number"]})
    def _func_avg(self, values: list[Any]) -> Decimal | None:
        return Decimal(self._func_sum(values)) / len(values) if values else None

    @functions.signature({"types": ["array-number"]})
    def _func_sum(self, values: list[Any]) -> Any:
        return sum(map(_computable, values))

    @functions.signature({"types": ["number"]})
    def _func_ceil(self, number: Any) -> Any:
        return math.ceil(_computable(number))

    @functions.signature({"types": ["number"]})
    def _func_floor(self, number: Any) -> Any:
        return math.floor(_computable(number))

    @functions.signature({"types": ["string"]}, {"types": ["array-string"]})
    def _func_join(self, separator: str, texts: list[str]) -> str:
        self._budget.spend(len(separator) * len(texts) // _CHARACTERS_PER_STEP)
        return separator.join(texts)

    @functions.signature({"types": []})
    def _func_type(self, value: Any) -> str:
        return self._convert_to_jmespath_type(type(value).__name__)


def _is_among(flag: Any, wanted: Any) -> bool:
    """Say whether a flag is the wanted value, or one of a list of them, in any letter case."""
    return str(flag).lower() in (str(value).lower() for value in (wanted if isinstance(wanted, list) else [wanted]))


class _Interpreter(visitor.TreeInterpreter):
    """The interpreter of one evaluation. It charges the budget before any work that could outgrow it."""

    def __init__(self, inputs: Mapping[str, Any], document: Document, budget: _Budget) -> None:
        super().__init__(visitor.Options(custom_functions=_Functions(inputs, document, budget)))
        self._budget = budget

    def visit(self, node: Any, value: Any) -> Any:
        self._budget.spend(1)
        # The library's own dispatch keeps bound methods, and that cycle would keep the data alive.
        return getattr(self, f"visit_{node['type']}")(node, value)

    def visit_flatten(self, node: Any, value: Any) -> Any:
        base = self.visit(node["children"][0], value)
        if not isinstance(base, list):
            return None
        self._budget.spend(sum(1 + len(item) if isinstance(item, list) else 1 for item in base))
        return [part for item in base for part in (item if isinstance(item, list) else [item])]

    def visit_comparator(self, node: Any, value: Any) -> Any:
        operands = [self.visit(child, value) for child in node["children"]]
        if not any(operand is None for operand in operands):
            for operand in operands:
                self._budget.spend_on(operand)
        literals = [{"type": "literal", "value": operand} for operand in operands]
        evaluated: Any = {**node, "children": literals}
        return super().visit_comparator(evaluated, value)


def _with_decimal(names: Any) -> list[str]:
    return [*names, "Decimal"] if "float" in names else list(names)


@lru_cache(maxsize=2048)
def _parse(expression: str) -> Any:
    if len(expression) > _MAX_LENGTH:
        raise ValueError(f"a JMESPath expression has at most {_MAX_LENGTH} characters")
    try:
        return _checked(jmespath.compile(expression).parsed)
    except (JMESPathError, RecursionError) as error:
        cause = str(error).splitlines()[0].rstrip(":,")
        raise ValueError(f"`{expression}` is not valid JMESPath ({cause})") from None


def _checked(node: Any, depth: int = 0, *, takes_reference: bool = False) -> Any:
    """A copy of the syntax tree with exact literals. Unknown functions fail here, not at the first call."""
    if not isinstance(node, dict):
        return node
    if depth > _MAX_NESTING:
        raise ValueError(f"a JMESPath expression nests or chains at most {_MAX_NESTING} operations")
    if node["type"] == "expref" and not takes_reference:
        raise ValueError("in JMESPath, `&` belongs only in an argument of map, sort_by, min_by or max_by")
    if exactjson.storable(node.get("value")) is None and node.get("value") is not None:
        raise ValueError("a name or a literal in the JMESPath expression has no JSON form")
    if node["type"] == "literal":
        return {**node, "value": exactjson.plain(node["value"])}
    if node["type"] == "function_expression":
        known = _Functions.FUNCTION_TABLE.get(node["value"])
        if known is None:
            raise ValueError(f"JMESPath has no function `{node['value']}`")
        wanted, given = known["signature"], len(node["children"])
        if given < len(wanted) or (given > len(wanted) and not wanted[-1].get("variadic")):
            raise ValueError(f"the JMESPath function `{node['value']}` takes {len(wanted)} argument(s)")
    by_reference = node["type"] == "function_expression" and node["value"] in ("map", "sort_by", "min_by", "max_by")
    return {**node, "children": [_checked(item, depth + 1, takes_reference=by_reference) for item in node["children"]]}


def check(expression: str) -> str:
    """Return the expression if it compiles, or raise ValueError."""
    _parse(expression)
    return expression


def inputs_used(expression: str) -> set[str]:
    """Return the names that the expression passes to `input()`."""

    def walk(node: Any) -> Iterator[str]:
        if isinstance(node, dict):
            if node["type"] == "function_expression" and node["value"] == "input":
                yield str(node["children"][0].get("value"))
            for child in node["children"]:
                yield from walk(child)

    return set(walk(_parse(expression)))


def first_field(expression: str) -> str | None:
    """Return the key that a plain path such as `body.amount` starts from."""
    node = _parse(expression)
    while node["type"] in ("subexpression", "index_expression"):
        node = node["children"][0]
    return node["value"] if node["type"] == "field" else None


def leading_field(expression: str) -> str | None:
    """Return the key that a path starts from, even if it goes on to filter or flatten a list."""
    node = _parse(expression)
    while node["type"] in _STARTS_WITH_A_PATH:
        node = node["children"][0]
    return node["value"] if node["type"] == "field" else None


@lru_cache(maxsize=2048)
def _is_plain_path(expression: str) -> bool:
    """Whether it only picks out one part of the data, as `body.items[0].amount` does."""

    def is_plain(node: Any) -> bool:
        return node["type"] in _PLAIN_PATH and all(map(is_plain, node["children"]))

    return is_plain(_parse(expression))


_PATH_READER = visitor.TreeInterpreter()


def _evaluate(expression: str, data: Any, inputs: Mapping[str, Any], document: Document) -> Any:
    if _is_plain_path(expression):
        found = _PATH_READER.visit(_parse(expression), data)
        if isinstance(found, list | dict):
            # A part of the data may be of any size. It is measured only to refuse one that is too deep.
            sum(_sizes_by_level(found))
        return found
    budget = _Budget(data)
    found = _Interpreter(inputs, document, budget).visit(_parse(expression), data)
    budget.spend_on(found)
    return found


def search(expression: str, data: Any, inputs: Mapping[str, Any] | None = None, within: Document | None = None) -> Any:
    """Evaluate an expression, in which `input('name')` reads `inputs`. Raises ValueError for wrong or costly data."""
    try:
        return _evaluate(expression, data, inputs or {}, within or Document(data))
    except _BadValue as error:
        raise ValueError(f"`{expression}` does not fit the data: {error}") from None
    except _TooCostly as error:
        raise ValueError(f"`{expression}` is too costly to evaluate: {error}") from None
    except JMESPathError as error:
        # The library's message quotes the data, which may be personal.
        name = getattr(error, "function_name", None)
        cause = f"{name}() got a value of the wrong type" if name else "it cannot be evaluated"
        raise ValueError(f"`{expression}` does not fit the data: {cause}") from None
    except (TypeError, ArithmeticError):
        raise ValueError(f"`{expression}` does not fit the data: it mixes types") from None


def is_true(value: Any) -> bool:
    """Say whether JMESPath takes the value for true. Unlike Python, it takes zero for true."""
    return not (value is None or value is False or value in ("", [], {}))


def value_at(values: Any, steps: list[str]) -> Any:
    """Return the value that these keys lead to in nested objects, or None if there is none."""
    for step in steps:
        values = values.get(step) if isinstance(values, Mapping) else None
    return values


def with_value(values: Any, steps: list[str], value: Any) -> Any:
    """Return a copy of nested objects with one value set, making the objects on the way."""
    if not steps:
        return value
    values = values if isinstance(values, Mapping) else {}
    return {**values, steps[0]: with_value(values.get(steps[0]), steps[1:], value)}
