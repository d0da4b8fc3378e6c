"""Rows as text, a piece at a time, so that memory does not grow with their number."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from datetime import datetime
from decimal import Decimal
from itertools import chain, islice
from typing import Any

from router.exact import exactjson
from router.model.errors import InvalidArguments
from router.model.results import Table

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_ROWS_MEASURED = 200
_WIDEST = 60
_RECORD_TABLE: dict[str, Callable[[Any], Any]] = {
    "TIME (UTC)": lambda row: row.at,
    "KIND": lambda row: row.kind,
    "WHO": lambda row: row.actor or row.agent,
    "FOR": lambda row: row.user,
    "OPERATION": lambda row: row.operation,
    "OUTCOME": lambda row: row.outcome,
    "STATUS": lambda row: row.status,
    "CALL OR RECORD": lambda row: row.call_id or row.id,
}


def render(rows: Iterable[Any], kind: type, format: str) -> Iterator[str]:
    """Yield rows as text in one format. `kind` is their dataclass, which gives the heading even without rows."""
    names = [field.name for field in fields(kind)]
    is_record = "commitment" in names
    if is_record:
        names = list(dict.fromkeys(["at", "id", *names]))
    whole = ({name: getattr(row, name) for name in names} for row in rows)
    if format == "json":
        return _array(whole)
    if format == "jsonl":
        return (f"{escaped(exactjson.text(row))}\n" for row in whole)
    if format == "csv":
        return _csv(chain([names], (list(row.values()) for row in whole)))
    if format == "table" and is_record:
        return _record_table(rows, revealed="personal" in names)
    if format == "table":
        heading = [name.replace("_", " ").upper() for name in names]
        return _table(heading, (list(row.values()) for row in whole))
    if format == "turtle" and is_record:
        from router.compliance.provenance import turtle

        return map(escaped, turtle(rows))
    hint = "Write table, json, jsonl or csv; for records, also turtle."
    raise InvalidArguments(f"These rows cannot be written in the format {format!r}.", hint=hint)


def escaped(text: str) -> str:
    """Escape the characters that could move a terminal's cursor or split a line, as JSON and Turtle both do."""
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def table_as_csv(table: Table) -> bytes:
    """Write a query's answer for a spreadsheet, which needs the byte order mark to read it as UTF-8."""
    rows = ([row.get(column) for column in table.columns] for row in table.rows)
    return "".join(_csv(chain([table.columns], rows))).encode("utf-8-sig", errors="replace")


def _array(rows: Iterable[Any]) -> Iterator[str]:
    opening = "["
    for row in rows:
        yield opening + f"\n{escaped(exactjson.text(row, indent=2))}".replace("\n", "\n  ")
        opening = ","
    yield "[]\n" if opening == "[" else "\n]\n"


def _csv(rows: Iterable[Sequence[Any]]) -> Iterator[str]:
    for row in rows:
        line = io.StringIO()
        # All are quoted, since some spreadsheets also split at semicolons.
        csv.writer(line, quoting=csv.QUOTE_ALL, lineterminator="\n").writerow(map(_csv_cell, row))
        yield line.getvalue()


def _csv_cell(value: Any) -> str:
    """Return a cell's text, with a quote before anything that a spreadsheet would run as a formula."""
    text = escaped(_text(value).replace("\n", " "))
    is_formula = unicodedata.normalize("NFKC", text).lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if is_formula and not isinstance(value, int | float | Decimal) else text


def _text(value: Any) -> str:
    if isinstance(value, Mapping) or is_dataclass(value):
        return exactjson.text(value)
    if isinstance(value, tuple):
        return ", ".join(map(_text, value))
    if isinstance(value, datetime):
        return value.isoformat()
    return "" if value is None else f"{value:f}" if isinstance(value, Decimal) else str(value)


def _record_table(records: Iterable[Any], *, revealed: bool) -> Iterator[str]:
    columns = dict(_RECORD_TABLE)
    if revealed:
        columns["PERSONAL"] = lambda row: "erased" if row.erased else row.personal
    return _table(list(columns), ([read(record) for read in columns.values()] for record in records))


def _table(heading: list[str], rows: Iterable[Sequence[Any]]) -> Iterator[str]:
    """The first rows set the widths. A later, longer cell shifts its line and is never cut."""
    lines = ([_table_cell(cell) for cell in row] for row in rows)
    first = [heading, *islice(lines, _ROWS_MEASURED)]
    widths = [min(_WIDEST, max(map(len, column))) for column in zip(*first, strict=True)]
    for line in chain(first, lines):
        yield "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip() + "\n"


def _table_cell(cell: Any) -> str:
    return f"{cell:%F %T}" if isinstance(cell, datetime) else escaped(_text(cell).replace("\n", " "))
