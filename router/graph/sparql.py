"""Free SPARQL queries: read-only, bounded, and kept off the network. No query is even parsed in this process."""

import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from router.graph.terms import PREFIXES, python_value, shortened
from router.graph.workers import Reply, Workers
from router.model.errors import InvalidArguments, InvalidQuery
from router.model.graph import GRAPH_FORMATS, RESULT_FORMATS, Serialized
from router.model.results import Table

_LONGEST = 20_000
_SERVICE = re.compile("service", re.IGNORECASE)
_ESCAPED_LETTER = re.compile(r"\\(?:u|U0000)00[4-7][0-9A-Fa-f]")


def run(workers: Workers, snapshot: Path, query: str, *, limit: int) -> Table:
    """SELECT gives its rows, ASK one row, and CONSTRUCT or DESCRIBE a row for each triple."""
    header, body = _ask(workers, snapshot, query, rows=min(checked_limit(limit) + 1, sys.maxsize))
    if "answer" in header:
        return Table(columns=("answer",), rows=({"answer": header["answer"]},), truncated=False)
    columns, lines = tuple(header["columns"]), body.splitlines()
    rows = (dict(zip(columns, map(_value, json.loads(line)), strict=True)) for line in lines[:limit])
    return Table(columns=columns, rows=tuple(rows), truncated=len(lines) > limit)


def serialize(workers: Workers, snapshot: Path, query: str, accept: str | Sequence[str]) -> Serialized:
    """In the first of `accept`, by name or media type, that suits the query's form."""
    wanted = [accept] if isinstance(accept, str) else list(accept) or ["*/*"]
    formats = [_first(wanted, RESULT_FORMATS), _first(wanted, GRAPH_FORMATS)]
    header, body = _ask(workers, snapshot, query, formats=formats)
    if header.get("error") == "format":
        offered = GRAPH_FORMATS if header["is_graph"] else RESULT_FORMATS
        raise InvalidArguments(
            f"This query's answer cannot be written as {', '.join(wanted)[:200]}.",
            hint=f"Use one of {', '.join(offered)}.",
            acceptable=list(offered.values()),
        )
    return Serialized(media_type=header["media_type"], content=body)


def checked_limit(limit: int) -> int:
    if type(limit) is not int or limit < 1:
        raise InvalidArguments(f"The limit {limit!r} is not a positive whole number.", hint="Pass limit=20.")
    return limit


def _first(wanted: Sequence[str], offered: dict[str, str]) -> str | None:
    for one in wanted:
        for name, media_type in offered.items():
            if one.lower() in (name, media_type, "*/*", f"{media_type.partition('/')[0]}/*"):
                return media_type
    return None


def _ask(workers: Workers, snapshot: Path, query: str, **options: Any) -> Reply:
    _vet(workers, snapshot, query)
    header, body = workers.ask(snapshot, query, **options)
    _raise_fault(query, header)
    return header, body


def _vet(workers: Workers, snapshot: Path, query: str) -> None:
    """Refuse SERVICE with a clear message. It is the worker's confinement that keeps a query off the network.

    A second parser could read the text differently, so Oxigraph's own decides: with the word misspelt
    everywhere, the query still parses only if the word was never the keyword.
    """
    if not isinstance(query, str):
        raise InvalidQuery("A query is text.")
    if len(query) > _LONGEST:
        raise InvalidQuery(f"A query has at most {_LONGEST:,} characters.", hint="Write a shorter query.")
    if _ESCAPED_LETTER.search(query):
        raise InvalidQuery("The query writes an ASCII letter as an escape.", hint="Write the letter itself.")
    if _SERVICE.search(query):
        header, _ = workers.ask(snapshot, _SERVICE.sub(lambda found: found[0][:-1] + "q", query), parse_only=True)
        if header.get("error") == "syntax" and re.search(r"(?<![\w?$:])service", query, re.IGNORECASE):
            message = f"SERVICE is not allowed; if the query has none, it is malformed: {_cause(header)}"
            raise InvalidQuery(message, hint="Query this catalog alone.")
        _raise_fault(query, header)


def _raise_fault(query: str, header: dict[str, Any]) -> None:
    if header.get("error") == "failed":
        raise InvalidQuery(f"The query failed: {header['message']}")
    if header.get("error") != "syntax":
        return
    if re.search(r"(?:^|>)\s*(INSERT|DELETE|LOAD|CLEAR|DROP|CREATE|WITH)\b", query, re.IGNORECASE | re.MULTILINE):
        raise InvalidQuery("The graph is read-only.", hint="Change a manifest or the ontology, and onboard it.")
    raise InvalidQuery(f"The query is malformed: {_cause(header)}. Known prefixes: {', '.join(PREFIXES)}.")


def _cause(header: dict[str, Any]) -> str:
    return re.sub(r"\s+", " ", header["message"])[:160]


def _value(cell: list[str] | None) -> Any:
    if cell is None:
        return None
    kind, text = cell
    return shortened(text) if kind == "iri" else python_value(text, kind)
