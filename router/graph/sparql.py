"""Free SPARQL queries: read-only, and kept off the network."""

import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from typing import Any

from pyoxigraph import Literal, NamedNode, QueryBoolean, QuerySolutions, Store

from router.graph.terms import PREFIXES
from router.model.errors import InvalidQuery
from router.model.results import Table

_LONGEST = 20_000
_SERVICE = re.compile("service", re.IGNORECASE)
_ESCAPED_LETTER = re.compile(r"\\(?:u|U0000)00[4-7][0-9A-Fa-f]")
_NUMBERS = {"integer": int, "int": int, "long": int, "decimal": Decimal, "double": Decimal, "float": Decimal}


def run(store: Store, query: str, *, limit: int) -> Table:
    """SELECT gives its rows, ASK one row, and CONSTRUCT or DESCRIBE a row for each triple."""
    _vet(query)
    try:
        columns, rows = _rows(store.query(query, prefixes=PREFIXES))
        taken = [dict(zip(columns, row, strict=True)) for row in islice(rows, limit + 1)]
    except SyntaxError as error:
        raise _malformed(query, error) from None
    except (OSError, RuntimeError, ValueError) as error:
        raise InvalidQuery(f"The query failed: {error}") from None
    return Table(columns=tuple(columns), rows=tuple(taken[:limit]), truncated=len(taken) > limit)


def _vet(query: str) -> None:
    """Refuse SERVICE, which Oxigraph would follow to any host.

    A second parser could read the text differently, so Oxigraph's own decides: with the word misspelt
    everywhere, the query still parses only if the word was never the keyword.
    """
    if len(query) > _LONGEST:
        raise InvalidQuery(f"A query has at most {_LONGEST:,} characters.", hint="Write a shorter query.")
    if _ESCAPED_LETTER.search(query):
        raise InvalidQuery("The query writes an ASCII letter as an escape.", hint="Write the letter itself.")
    if _SERVICE.search(query):
        try:
            Store().query(_SERVICE.sub(lambda found: found[0][:-1] + "q", query), prefixes=PREFIXES)
        except SyntaxError as error:
            if re.search(r"(?<![\w?$:])service", query, re.IGNORECASE):
                message = f"SERVICE is not allowed; if the query has none, it is malformed: {_cause(error)}"
                raise InvalidQuery(message, hint="Query this catalog alone.") from None
            raise _malformed(query, error) from None
        except (OSError, RuntimeError, ValueError) as error:
            raise InvalidQuery(f"The query failed: {error}") from None


def _malformed(query: str, error: SyntaxError) -> InvalidQuery:
    if re.search(r"(?:^|>)\s*(INSERT|DELETE|LOAD|CLEAR|DROP|CREATE|WITH)\b", query, re.IGNORECASE | re.MULTILINE):
        return InvalidQuery("The graph is read-only.", hint="Change a manifest or the ontology, and onboard it.")
    return InvalidQuery(f"The query is malformed: {_cause(error)}. Known prefixes: {', '.join(PREFIXES)}.")


def _cause(error: SyntaxError) -> str:
    return re.sub(r"\s+", " ", str(error))[:160]


def _rows(result: Any) -> tuple[list[str], Iterator[list[Any]]]:
    if isinstance(result, QueryBoolean):
        return ["answer"], iter([[bool(result)]])
    if isinstance(result, QuerySolutions):
        columns = [variable.value for variable in result.variables]
    else:
        columns = ["subject", "predicate", "object"]
    return columns, ([_value(node) for node in row] for row in result)


def _value(node: Any) -> Any:
    if isinstance(node, Literal):
        datatype = node.datatype.value.removeprefix(PREFIXES["xsd"])
        if datatype == "boolean":
            return node.value in ("true", "1")
        try:
            number = _NUMBERS[datatype](node.value)
        except (KeyError, ValueError, ArithmeticError):
            return node.value
        return number if Decimal(number).is_finite() else node.value
    if isinstance(node, NamedNode):
        short = (
            f"{prefix}:{node.value[len(base) :]}" for prefix, base in PREFIXES.items() if node.value.startswith(base)
        )
        return next(short, node.value)
    return None if node is None else str(node)
