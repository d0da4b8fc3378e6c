"""Reads an inventory of APIs, a CSV file or Backstage entities, as rows of manifest keys."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import islice
from typing import Any

import yaml

from router.exact.text import NotText, decode_text
from router.model.errors import InvalidArguments

_HEADINGS = {
    "name": "name, api, api name, service, service name",
    "spec": "spec, spec url, spec file, spec path, specification, openapi, openapi url, swagger, definition",
    "server": "server, base url",
    "owner": "owner, team, owner team, owning team, api owner",
    "rate_limits": "rate limits, rate limit, limits, limit",
    "cost_per_request": "cost per request, cost per call, cost, price, price per call",
    "currency": "currency",
    "data_classification": "data classification, classification",
    "credential": "credential",
    "domain": "domain",
    "license": "license, licence",
    "allowed_environments": "allowed environments, environments",
}
_KEYS = {heading.replace(" ", ""): key for key, headings in _HEADINGS.items() for heading in headings.split(", ")}
_SEPARATORS = {"rate_limits": r"[;|\n]|(?<!\d),", "allowed_environments": r"[;|\n,]"}
_FORMULA_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
_NOT_PER_REQUEST = re.compile(r"(?i)(\bper\b|/)(?!\s*(api )?(call|req))|\b(month|year|annual)")
_BLANK = ("", "-", "n/a")
_MAX_BYTES = 20_000_000
_TITLE_ROWS = 20
_HINT = "Give a CSV file with the columns `name` and `spec`, or a YAML file of Backstage `API` entities."


@dataclass(frozen=True)
class Row:
    where: str
    """Such as `row 7`, counted as a spreadsheet does."""
    cells: dict[str, str] = field(default_factory=dict)
    """By manifest key, the cells that are not blank."""
    definition: str | None = None
    """The text of a spec that a Backstage entity holds itself."""
    fault: str | None = None

    def keys(self) -> dict[str, Any]:
        """Return the cells as a manifest writes them. Raises ValueError."""
        if self.fault:
            raise ValueError(self.fault)
        keys: dict[str, Any] = {key: cell for key, cell in self.cells.items() if key != "currency"}
        for key in keys.keys() & _SEPARATORS:
            keys[key] = [item.strip() for item in re.split(_SEPARATORS[key], keys[key]) if item.strip()]
        if "cost_per_request" in keys:
            keys["cost_per_request"] = _cost(keys["cost_per_request"], self.cells.get("currency", ""))
        return keys


def read_rows(data: bytes, source: str) -> tuple[list[Row], list[str]]:
    """Return an inventory's rows, and the headings of the columns that are not used. Raises InvalidArguments."""
    if len(data) > _MAX_BYTES:
        raise InvalidArguments(f"{source} is larger than the limit of 20 MB.", hint="Split it.")
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InvalidArguments(f"{source} is a workbook.", hint="Save its sheet as CSV UTF-8.")
    try:
        content = decode_text(data)
        if re.search(r"""apiVersion["']?\s*:\s*["']?backstage\.io/""", content):
            return list(_entities(content)), []
        return _table(content, source)
    except NotText as error:
        raise InvalidArguments(f"{source} cannot be read: {error}.", hint="In Excel, choose CSV UTF-8.") from None
    except (csv.Error, yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = f"line {mark.line + 1} is not valid YAML" if mark else "it is neither valid CSV nor valid YAML"
        raise InvalidArguments(f"{source} cannot be read: {cause}.", hint=_HINT) from None


def _key_of(heading: str) -> str | None:
    return _KEYS.get(re.sub(r"\(.*\)|[\W_]", "", heading.lower()))


def _records(content: str, delimiter: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(content), delimiter=delimiter, skipinitialspace=True)


def _table(content: str, source: str) -> tuple[list[Row], list[str]]:
    """Read the table under the row, and with the delimiter, that give the most known headings."""
    candidates = [
        (len(keys), -number, delimiter, record)
        for delimiter in ",;\t|"
        for number, record in enumerate(islice(_records(content, delimiter), _TITLE_ROWS), 1)
        if "name" in (keys := set(map(_key_of, record)) - {None}) and len(keys) > 1
    ]
    if not candidates:
        raise InvalidArguments(f"{source} has no header row with `name` and another known column.", hint=_HINT)
    _, above, delimiter, headings = max(candidates)
    keys_in_order = [_key_of(heading) for heading in headings]
    for key in filter(None, keys_in_order):
        if keys_in_order.count(key) > 1:
            both = " and ".join(repr(heading) for heading in headings if _key_of(heading) == key)
            raise InvalidArguments(f"{source}: the columns {both} each give `{key}`.", hint="Rename one of them.")
    rows = [
        _row(f"row {number}", headings, record, delimiter)
        for number, record in enumerate(_records(content, delimiter), 1)
        if number > -above and any(map(str.strip, record)) and record != headings
    ]
    return rows, [heading.strip() for heading in headings if heading.strip() and not _key_of(heading)]


def _row(where: str, headings: list[str], record: list[str], delimiter: str) -> Row:
    cells, fault = {}, None
    for heading, written in zip(headings, record, strict=False):
        cell = re.sub(r"[^\S\n]+", " ", written.replace("\u200b", "")).strip()
        if (key := _key_of(heading)) and cell.lower() not in _BLANK:
            cells[key] = _with_unit(key, cell, heading)
        if key == "cost_per_request" and key in cells and _NOT_PER_REQUEST.search(heading):
            fault = f"the cost under {heading.strip()!r} is not that of one request; convert it, or rename the column"
        if key and _FORMULA_ERROR.fullmatch(cell):
            fault = f"its cell under {heading.strip()!r} holds the spreadsheet's error {cell}"
        if "\n" in cell and cell.count(delimiter) >= len(headings) - 1:
            fault = "a quotation mark is not closed, so the rows below it were read as one of its cells"
    if any(map(str.strip, record[len(headings) :])):
        fault = f"it has more cells than the header; put quotation marks around a cell that holds {delimiter!r}"
    return Row(where, cells, fault=fault)


def _with_unit(key: str, cell: str, heading: str) -> str:
    """Give a bare number the unit in its heading, as in `Cost (EUR)` or `Limit (per minute)`."""
    unit = re.search(r"\((.+)\)", heading)
    takes_unit = key in ("rate_limits", "cost_per_request") and re.fullmatch(r"[\d., ]+(E-\d+)?", cell)
    return f"{cell} {unit[1]}" if unit and takes_unit else cell


def _cost(cell: str, currency: str) -> str:
    if re.search(r"(?<![\d.,])[1-9]\d{0,2},\d{3}(?![\d.,])", cell):
        raise ValueError(f"the comma in the cost {cell!r} may mark decimals or thousands; write it with a point")
    if "$" in cell and currency and not currency.upper().endswith("D"):
        raise ValueError(f"the cost {cell!r} has a dollar sign, but its currency is {currency!r}; remove one of them")
    # A spreadsheet saves a small number as 2E-05.
    cell = re.sub(r"\d+(\.\d+)?[eE][-+]?\d\d?\b", lambda number: f"{Decimal(number[0]):f}", cell.replace(",", "."))
    return f"{cell.strip('$ ')} {currency}".strip() if re.fullmatch(r"[$\d. ]+", cell) else cell


def _entities(content: str) -> Iterator[Row]:
    """Yield each `API` entity, whether the file holds several documents or a list from Backstage's own API."""
    documents = list(yaml.load_all(content, yaml.BaseLoader))
    listed = (document.get("items", document) if isinstance(document, dict) else document for document in documents)
    entities = [entity for found in listed for entity in (found if isinstance(found, list) else [found]) if entity]
    for number, entity in enumerate(map(_mapping, entities), 1):
        if _text(entity.get("kind")).lower() == "api":
            yield _entity(f"entity {number}", _mapping(entity.get("metadata")), _mapping(entity.get("spec")))


def _entity(where: str, metadata: dict[str, Any], spec: dict[str, Any]) -> Row:
    marks = _mapping(metadata.get("labels")) | _mapping(metadata.get("annotations"))
    cells = {key: _text(value) for name, value in marks.items() if (key := _key_of(name.rpartition("/")[2]))}
    definition = spec.get("definition")
    links = (_text(_mapping(definition).get(key)) for key in ("$text", "$openapi", "$yaml", "$json"))
    owner = re.sub(r"(?i)^(group|user):(default/)?", "", _text(spec.get("owner")))
    cells |= {"name": _text(metadata.get("name")), "owner": owner, "spec": next(filter(None, links), "")}
    kind = _text(spec.get("type")).lower()
    fault = None if kind in ("openapi", "swagger", "graphql", "") else f"its type, {kind[:40]}, is not supported"
    return Row(where, {key: cell for key, cell in cells.items() if cell}, _text(definition) or None, fault)


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _text(value: Any) -> str:
    return value.strip() if isinstance(value, str) else ""
