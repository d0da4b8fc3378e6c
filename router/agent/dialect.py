"""Adapts the Python that a model writes to the subset that Monty runs.

An idiom with an exact equivalent is rewritten. Any other fails, and `advice` says what to write instead.
The code is only parsed here. It runs in the sandbox, as do the stand-ins for missing modules.
"""

import ast
import re
from datetime import datetime, timezone
from typing import Any
from zoneinfo import ZoneInfo

from router.agent.stand_ins import STAND_INS
from router.model.errors import InvalidArguments

IMPORTS = "import json, math, re\nfrom decimal import Decimal\n"

_LONGEST_CODE = 20_000
_MAY_NEED_REWRITING = re.compile(r"\b(?:import|next|del|key|map|dumps|utcnow|UTC)\b")
_EAGER_ITERATORS = ("enumerate", "reversed", "zip")
_TEXT_METHODS = ("lower", "upper", "casefold", "strip", "title")
_UTC = "from datetime import timezone as _timezone"
_MISSING_NAMES = {
    ("datetime", "UTC"): _UTC + "\n{name} = _timezone.utc",
    ("collections", "OrderedDict"): "{name} = dict",
}

_ADVICE = {
    r"Decimal is not JSON serializable": "Write json.dumps(value, default=str).",
    r"'decimal.Decimal' and 'float'|'float' and 'decimal.Decimal'": 'Write the float as Decimal("1.5").',
    r"'(int|decimal.Decimal)' and 'str'|'str' and '(int|decimal.Decimal)'": "An amount may be text: use Decimal(it).",
    r"'list' object is not an iterator": "A generator expression is a list here. Write next(iter(values), None).",
    r"^StopIteration": "Nothing matched. Write next(…, None), and print what is there.",
    r"named '(zoneinfo|pytz)'|'ZoneInfo'": (
        'Write in_zone(moment, "Europe/London"). It converts an aware datetime, and places a naive one in the zone.'
    ),
    r"named 'dateutil": "Use datetime.fromisoformat, timedelta, and calendar.monthrange for a month's length.",
    r"named '(pandas|numpy)'": "Use lists, dicts, sum, sorted, collections and statistics.",
    r"named 'io'": "The csv module reads a list of lines: csv.DictReader(text.splitlines()).",
    r"named '(difflib|fuzzywuzzy|rapidfuzz)'": "Compare lowercase text with `in`, or use matches for tokens.",
    r"named 'urllib": "Reach APIs with call_api, which encodes arguments and follows pages. Split a URL with re.",
    r"named 'secrets'|os\.urandom": "Write import uuid, and uuid.uuid4().hex.",
    r"named 'traceback'": "Print the error itself.",
    r"^ModuleNotFoundError": "Only a few standard modules exist here. Reach APIs with call_api.",
    r"name '(datetime|date|timedelta|timezone)' is not": "Write from datetime import date, datetime, timedelta.",
    r"name '(uuid|calendar|time|collections|defaultdict|Counter|ROUND_\w+)' is not": "Import it first.",
    r"name '(exit|quit)' is not|no attribute 'exit'": "Use if and else, or end the run with final_answer.",
    r"name '(dir|help|vars|globals|locals)' is not": "Print the value, or list(value) for a dict's keys.",
    r"name 'tzinfo'": "Use timezone(timedelta(hours=1)), or in_zone.",
    r"name 'input' is not": "Write ask_user(question).",
    r"no attribute 'isocalendar'": 'Write day.strftime("%G-%V") for the week, or day.weekday().',
    r"'dict' object has no attribute": 'Read a field as value["name"]. Pass a method as a lambda that calls it.',
    r"support yield": "Build a list and return it.",
    r"support the 'del'": "Write values.pop(key), or build a new list.",
    r"support subclassing": "Raise ValueError or RuntimeError, and use plain dicts.",
    r"^KeyError": "Print the value's keys, and use .get for an optional field. Earlier calls need not be made again.",
}


def advice(error: str) -> str | None:
    """Say what to write instead, given the last line of an error."""
    if error.startswith("RuntimeError: {"):
        # A function's failure has its own hint, and may quote a provider's words.
        return None
    return next((remedy for pattern, remedy in _ADVICE.items() if re.search(pattern, error)), None)


def adapted(code: str) -> tuple[str, str]:
    """Return what must be defined first, and the code as Monty can run it. Other code comes back as it is."""
    if len(code) > _LONGEST_CODE or not _MAY_NEED_REWRITING.search(code):
        return "", code
    try:
        tree, rewriter = ast.parse(code), _Rewriter()
        before = ast.unparse(tree)
        after = ast.unparse(ast.fix_missing_locations(rewriter.visit(tree)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return "", code
    return "\n".join(rewriter.definitions), code if after == before else after


def in_zone(moment: Any = None, zone: Any = None, *extra: Any, **named: Any) -> datetime:
    """Give a moment the offset that a zone has at that moment. Monty's datetimes can only hold a fixed one."""
    hint = 'Write in_zone(datetime.now(timezone.utc), "Europe/London").'
    if not isinstance(moment, datetime) or not isinstance(zone, str) or extra or named:
        raise InvalidArguments("in_zone takes a datetime and the name of a zone.", hint=hint)
    try:
        local = moment.astimezone(ZoneInfo(zone)) if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(zone))
    except (KeyError, ValueError, OSError, OverflowError):
        raise InvalidArguments(f"{zone[:60]!r} is not a known time zone for that moment.", hint=hint) from None
    offset = local.utcoffset()
    assert offset is not None
    return local.replace(tzinfo=timezone(offset, local.tzname() or zone))


def _expression(code: str) -> ast.expr:
    return ast.parse(code, mode="eval").body


def _is_name(node: ast.expr, *names: str) -> bool:
    return isinstance(node, ast.Name) and node.id in names


class _Rewriter(ast.NodeTransformer):
    def __init__(self) -> None:
        self.definitions: list[str] = []

    def visit_Import(self, node: ast.Import) -> list[ast.stmt]:
        lines = [
            f"{alias.asname or alias.name} = {self._stand_in(alias.name)}"
            if alias.name in STAND_INS
            else f"import {ast.unparse(alias)}"
            for alias in node.names
        ]
        return ast.parse("\n".join(lines)).body if any(alias.name in STAND_INS for alias in node.names) else [node]

    def visit_ImportFrom(self, node: ast.ImportFrom) -> list[ast.stmt]:
        module, kept, lines = node.module or "", [], []
        for alias in node.names:
            name = alias.asname or alias.name
            if module in STAND_INS and alias.name != "*":
                lines.append(f"{name} = {self._stand_in(module)}.{alias.name}")
            elif replacement := _MISSING_NAMES.get((module, alias.name)):
                lines.append(replacement.format(name=name))
            else:
                kept.append(alias)
        node.names = kept
        return [*([node] if kept else []), *ast.parse("\n".join(lines)).body]

    def visit_Delete(self, node: ast.Delete) -> list[ast.stmt]:
        self.generic_visit(node)
        items = [one for one in node.targets if isinstance(one, ast.Subscript) and not isinstance(one.slice, ast.Slice)]
        if len(items) < len(node.targets):
            return [node]
        return ast.parse(
            "\n".join(f"_gone = ({ast.unparse(i.value)}).pop(({ast.unparse(i.slice)}))" for i in items)
        ).body

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        self.generic_visit(node)
        is_utc = node.attr == "UTC" and _is_name(node.value, "datetime", "dt") and isinstance(node.ctx, ast.Load)
        return self._utc() if is_utc else node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        function, first = node.func, next(iter(node.args), None)
        for keyword in node.keywords:
            if keyword.arg == "key":
                keyword.value = _as_function(keyword.value)
        if first and _is_name(function, "map"):
            node.args[0] = _as_function(first) if len(node.args) == 2 else first
        elif first and _is_name(function, "next") and _is_list_here(first):
            node.args[0] = ast.Call(ast.Name("iter"), [first], [])
        elif isinstance(function, ast.Attribute) and function.attr == "dumps" and _is_name(function.value, "json"):
            if all(keyword.arg not in ("default", None) for keyword in node.keywords):
                node.keywords.append(ast.keyword("default", ast.Name("str")))
        elif isinstance(function, ast.Attribute) and function.attr == "utcnow" and not node.args:
            now = ast.Call(ast.Attribute(function.value, "now"), [self._utc()], [])
            return ast.Call(ast.Attribute(now, "replace"), [], [ast.keyword("tzinfo", ast.Constant(None))])
        return node

    def _stand_in(self, module: str) -> str:
        self.definitions.append(STAND_INS[module])
        return f"_{module}"

    def _utc(self) -> ast.expr:
        self.definitions.append(_UTC)
        return _expression("_timezone.utc")


def _is_list_here(node: ast.expr) -> bool:
    """Return whether this is an iterator in Python, and a list in Monty."""
    return isinstance(node, ast.GeneratorExp) or (isinstance(node, ast.Call) and _is_name(node.func, *_EAGER_ITERATORS))


def _as_function(node: ast.expr) -> ast.expr:
    """Wrap `totals.get` or `str.lower` in a lambda, since Monty can call a built-in method but not pass it."""
    if isinstance(node, ast.Attribute) and node.attr == "get":
        return _expression(f"lambda _item: {ast.unparse(node)}(_item)")
    if isinstance(node, ast.Attribute) and node.attr in _TEXT_METHODS and _is_name(node.value, "str"):
        return _expression(f"lambda _item: _item.{node.attr}()")
    return node
