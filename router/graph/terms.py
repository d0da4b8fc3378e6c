"""Namespaces, and Python values as RDF terms."""

import re
from collections.abc import Iterator
from datetime import date, datetime
from decimal import Decimal
from functools import cache
from typing import Any, Protocol

from pyoxigraph import Literal, NamedNode, Quad

from router.model import iris

PREFIXES = {
    "r": iris.CORE,
    "fin": f"{iris.BASE}finance#",
    "api": f"{iris.BASE}api:",
    "audit": f"{iris.BASE}audit#",
    "dcat": "http://www.w3.org/ns/dcat#",
    "dct": "http://purl.org/dc/terms/",
    "owl": "http://www.w3.org/2002/07/owl#",
    "prov": "http://www.w3.org/ns/prov#",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "rdfs": "http://www.w3.org/2000/01/rdf-schema#",
    "sh": "http://www.w3.org/ns/shacl#",
    "skos": "http://www.w3.org/2004/02/skos/core#",
    "xsd": "http://www.w3.org/2001/XMLSchema#",
}
_CATALOG = iris.api_iri(""), iris.operation_iri("")
_NUMBERS = {"integer": int, "int": int, "long": int, "decimal": Decimal, "double": Decimal, "float": Decimal}


class Triples(Protocol):
    """What the graph's tools need of a graph. A snapshot's store has it, and so has a `.rete` file."""

    def quads_for_pattern(self, subject: Any, predicate: Any, value: Any, /) -> Iterator[Quad]: ...

    def query(self, query: str, *, prefixes: dict[str, str]) -> Any: ...

    def __iter__(self) -> Iterator[Quad]: ...

    def __len__(self) -> int: ...


@cache
def term(prefixed: str) -> NamedNode:
    """Return the node for a prefixed name such as `r:delivers`."""
    prefix, _, name = prefixed.partition(":")
    return NamedNode(PREFIXES[prefix] + name)


def is_catalog(node: Any) -> bool:
    """Return whether a node is an API, an operation or a part of one. All other nodes belong to the ontology."""
    return isinstance(node, NamedNode) and node.value.startswith(_CATALOG)


def literal(value: str | bool | int | Decimal | date) -> Literal:
    if isinstance(value, Decimal):
        return Literal(f"{value:f}", datatype=term("xsd:decimal"))
    if isinstance(value, date):
        return Literal(value.isoformat(), datatype=term("xsd:dateTime" if isinstance(value, datetime) else "xsd:date"))
    return Literal(value)


def python_value(text: str, datatype: str) -> str | bool | int | Decimal:
    """Convert a literal to a Python value. Anything but a boolean or a finite number stays text."""
    datatype = datatype.removeprefix(PREFIXES["xsd"])
    if datatype == "boolean":
        return text in ("true", "1")
    try:
        number: int | Decimal = _NUMBERS[datatype](text)
    except (KeyError, ValueError, ArithmeticError):
        return text
    return number if Decimal(number).is_finite() else text


def local_name(node: Any) -> str:
    """Return the last part of a node's IRI, such as `PriceTick`."""
    return str(re.split(r"[#/:]", node.value)[-1])


def shortened(iri: str) -> str:
    return next((f"{prefix}:{iri[len(base) :]}" for prefix, base in PREFIXES.items() if iri.startswith(base)), iri)


def sparql_name(iri: str) -> str:
    """Write an IRI as a query may: with a prefix where that is valid, or else in angle brackets."""
    short = shortened(iri)
    return short if short != iri and re.fullmatch(r"\w+:\w[\w-]*", short, re.ASCII) else f"<{iri}>"
