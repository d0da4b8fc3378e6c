"""Write the manual's tables of commands, settings and manifest keys from the code. `make reference` runs this.

A page marks the place of a table with `<!-- generated: NAME -->` and `<!-- end -->`. The rest of the page is written
by hand. NAME is a Pydantic model, a panel of `router --help`, `router`, `shared options` or `variables`.
"""

import ast
import inspect
import re
import sys
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from typer.main import get_command

from router.cli.app import build_app
from router.cli.commands import PANELS
from router.config import access
from router.config.manifest import Manifest
from router.config.settings import VARIABLES, Settings, Url
from router.formats.no_spec import Endpoint
from router.model import units
from router.model.strict import Expression

FOLDER = Path(__file__).parent.parent / "docs" / "reference"
_BLOCK = re.compile(r"<!-- generated: ([\w ]+) -->\n.*?<!-- end -->", re.DOTALL)
_SHARED_BY = 10
"""An option that this many commands have is described once, and only named under each command."""
_BOUNDS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}
_COUNTABLE = re.compile(r"^(any value|budget|integer|list|map|number|rate|section|URL)\b")
_TYPE_NAMES = [
    (Expression, "JMESPath"),
    (Url, "URL"),
    (access.Reference, "reference"),
    (access.LocalReference, "local reference"),
    (access.TextOrReference, "text or reference"),
    (access.TextOrLocalReference, "text or local reference"),
    (units.Budget, "budget"),
    (units.Duration, "duration"),
    (units.Money, "money"),
    (units.Rate, "rate"),
    (Any, "any value"),
    (Decimal, "number"),
    (bool, "boolean"),
    (date, "date"),
    (float, "number"),
    (int, "integer"),
    (str, "text"),
]


class Undocumented(Exception):
    """The code has something that the manual would leave out."""


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ("| " + " | ".join(" ".join(cell.split()) for cell in row) + " |" for row in (headings, *rows))
    return "\n".join([next(lines), "|---" * len(headings) + "|", *lines])


def _choices(values: Iterable[Any]) -> str:
    return ", ".join(map(_value, values))


def _value(value: Any) -> str:
    if isinstance(value, tuple):
        return _choices(value)
    if value is None or value in ("", {}):
        return ""
    return f"`{str(value).lower() if isinstance(value, bool) else value}`"


def _is_model(hint: Any) -> bool:
    return isinstance(hint, type) and issubclass(hint, BaseModel)


def _models_in(hint: Any) -> list[type[BaseModel]]:
    return [hint] if _is_model(hint) else [model for inner in get_args(hint) for model in _models_in(inner)]


def _type_name(hint: Any) -> str:
    if name := next((name for known, name in _TYPE_NAMES if known == hint), None):
        return name
    origin, inner = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return _type_name(inner[0])
    if origin is Literal:
        return _choices(inner)
    if origin in (Union, UnionType):
        return " or ".join(
            "map" if get_origin(one) is dict else _type_name(one) for one in inner if one is not NoneType
        )
    if origin in (tuple, dict):
        container, item = ("list", inner[0]) if origin is tuple else ("map", inner[1])
        return f"{container} of " + _COUNTABLE.sub(r"\1s", _type_name(item))
    if _is_model(hint):
        return "section"
    raise Undocumented(f"The manual has no word for the type {hint}. Add one to _TYPE_NAMES.")


def _bounds(field: FieldInfo) -> str:
    found = {sign: getattr(rule, key) for key, sign in _BOUNDS.items() for rule in field.metadata if hasattr(rule, key)}
    return ",".join(f" {sign} {limit:,}" for sign, limit in found.items())


def _attribute_docstrings(model: type[BaseModel]) -> dict[str, str]:
    """Pydantic can read these itself, but would then parse the source whenever the router starts."""
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(model))).body
    assert isinstance(definition, ast.ClassDef)
    return {
        ast.unparse(field.target): ast.literal_eval(below.value)
        for field, below in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr)
    }


def _key_rows(model: type[BaseModel], prefix: str) -> Iterator[list[str]]:
    """List the keys that a model adds to its base. A section without a docstring is described by its class's."""
    hints, docstrings = get_type_hints(model, include_extras=True), _attribute_docstrings(model)
    for name in inspect.get_annotations(model):
        field, sections = model.model_fields[name], _models_in(hints[name])
        meaning = docstrings.get(name) or (sections and (sections[0].__doc__ or "").partition("\n\n")[0])
        if not meaning:
            raise Undocumented(f"{model.__name__}.{name} has no description. Write a docstring below it.")
        kind = _type_name(hints[name])
        default = "" if field.is_required() or sections else _value(field.get_default(call_default_factory=True))
        default = "required" if field.is_required() else "all" if kind == f"list of {default}" else default
        yield [f"`{prefix}{name}`", kind + _bounds(field), default, meaning]


def key_tables(model: type[BaseModel], prefix: str | None = None) -> dict[str, str]:
    """Make a table for a model, each of its bases and each section in it. With a prefix, keys get dotted names."""
    tables = {
        base.__name__: _table(["Key", "Type", "Default", "Meaning"], _key_rows(base, prefix or ""))
        for base in model.__mro__
        if _is_model(base) and base.model_fields and inspect.get_annotations(base)  # type: ignore[attr-defined]
    }
    for name, field in model.model_fields.items():
        for section in _models_in(field.annotation):
            tables |= key_tables(section, None if prefix is None else f"{prefix}{name}.")
    return tables


def _commands(command: Any, path: str) -> Iterator[tuple[str, Any]]:
    """List the commands that can be run, at any depth below this one."""
    if not hasattr(command, "commands"):
        yield path, command
    for name, below in getattr(command, "commands", {}).items():
        yield from _commands(below, f"{path} {name}")


def _is_option(parameter: Any) -> bool:
    return bool(parameter.opts[0].startswith("-"))


def _placeholder(parameter: Any) -> str:
    return str(parameter.metavar or parameter.name).strip("[].").upper().replace("|", "-OR-")


def _parameter_row(path: str, parameter: Any) -> tuple[str, str, str]:
    if not parameter.help:
        raise Undocumented(f"`{parameter.opts[0]}` of `{path}` has no description. Give it a `help`.")
    meaning = re.sub(r"(?<![`\w-])(--[a-z-]+)", r"`\1`", parameter.help)
    if _is_option(parameter):
        value = "" if parameter.is_flag else f" {parameter.metavar or 'VALUE'}"
        name = ", ".join(f"`{flag}{value}`" for flag in (*parameter.opts, *parameter.secondary_opts))
    else:
        name = f"`{_placeholder(parameter)}`"
    if choices := _literals(parameter.type_descriptor.annotation):
        meaning += f" One of {_choices(choices)}."
    if parameter.multiple and _is_option(parameter) and "repeated" not in meaning:
        meaning += " May be repeated."
    if parameter.envvar:
        meaning += f" Also read from `{parameter.envvar}`."
    default = "required" if parameter.required else "" if parameter.default is False else _value(parameter.default)
    return name, default, meaning


def _literals(hint: Any) -> list[Any]:
    return [*get_args(hint)] if get_origin(hint) is Literal else [one for it in get_args(hint) for one in _literals(it)]


def _command_section(path: str, command: Any, shared: Sequence[tuple[str, str, str]]) -> str:
    if not command.help:
        raise Undocumented(f"`{path}` has no description. Give its function a docstring.")
    usage = [path]
    for argument in (one for one in command.params if not _is_option(one)):
        word = _placeholder(argument) + ("..." if argument.nargs < 0 else "")
        usage.append(word if argument.required else f"[{word}]")
    rows = {one.opts[0]: _parameter_row(path, one) for one in command.params if not one.hidden}
    own = [row for row in rows.values() if row not in shared]
    common = _choices(flag for flag, row in rows.items() if row in shared)
    parts = [
        f"### {path}",
        f"```text\n{' '.join(usage)}\n```" if usage[1:] else "",
        inspect.cleandoc(command.help),
        _table(["Argument or option", "Default", "Meaning"], own) if own else "",
        f"[Shared options](#shared-options): {common}." if common else "",
    ]
    return "\n\n".join(filter(None, parts))


def command_tables() -> dict[str, str]:
    root: Any = get_command(build_app())
    uses = Counter(_parameter_row(path, one) for path, command in _commands(root, "router") for one in command.params)
    shared = sorted(row for row, count in uses.items() if count >= _SHARED_BY and row[0].startswith("`-"))
    tables = {
        "router": _table(["Option", "Default", "Meaning"], (_parameter_row("router", one) for one in root.params)),
        "shared options": _table(["Option", "Default", "Meaning"], shared),
    }
    for panel, listed in PANELS.items():
        commands = (found for one in listed for found in _commands(root.commands[one.name], f"router {one.name}"))
        tables[panel] = "\n\n".join(_command_section(path, command, shared) for path, command in commands)
    return tables


def fill(page: str, tables: dict[str, str]) -> str:
    """Put each table between its markers. Every table must have a place, and every place a table."""
    places = set(_BLOCK.findall(page))
    if missing := sorted(tables.keys() - places):
        raise Undocumented(f"Add `<!-- generated: {missing[0]} -->` and `<!-- end -->` to the page, under a heading.")
    if gone := sorted(places - tables.keys()):
        raise Undocumented(f"The code no longer has `{gone[0]}`. Remove its section from the page.")
    return _BLOCK.sub(lambda block: f"<!-- generated: {block[1]} -->\n\n{tables[block[1]]}\n\n<!-- end -->", page)


def pages() -> dict[Path, str]:
    """Return the text that each page should have."""
    variables = _table(
        ["Variable", "Setting"], ([f"`{name}`", f"`{'.'.join(key)}`"] for name, key in VARIABLES.items())
    )
    tables = {
        FOLDER / "commands.md": command_tables(),
        FOLDER / "settings.md": key_tables(Settings, prefix="") | {"variables": variables},
        FOLDER / "manifest.md": key_tables(Manifest) | key_tables(Endpoint),
    }
    return {file: fill(file.read_text(encoding="utf-8"), wanted) for file, wanted in tables.items()}


if __name__ == "__main__":
    try:
        for file, text in pages().items():
            file.write_text(text, encoding="utf-8")
    except Undocumented as error:
        sys.exit(str(error))
