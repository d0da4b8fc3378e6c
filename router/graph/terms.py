"""Namespaces, and Python values as RDF terms."""

import re
from datetime import date, datetime
from decimal import Decimal
from functools import cache

from pyoxigraph import Literal, NamedNode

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
_NUMBERS = {"integer": int, "int": int, "long": int, "decimal": Decimal, "double": Decimal, "float": Decimal}


@cache
def term(prefixed: str) -> NamedNode:
    """Return the node for a prefixed name such as `r:delivers`."""
    prefix, _, name = prefixed.partition(":")
    return NamedNode(PREFIXES[prefix] + name)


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


def shortened(iri: str) -> str:
    return next((f"{prefix}:{iri[len(base) :]}" for prefix, base in PREFIXES.items() if iri.startswith(base)), iri)


def sparql_name(iri: str) -> str:
    """Write an IRI as a query may: with a prefix where that is valid, or else in angle brackets."""
    short = shortened(iri)
    return short if short != iri and re.fullmatch(r"\w+:\w[\w-]*", short, re.ASCII) else f"<{iri}>"
