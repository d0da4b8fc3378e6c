"""The SPARQL filter that decides which of a search's candidates are eligible.

The query is one fixed text. A request and its candidates are data in a small store of their own,
so nothing that a caller writes can become part of the query.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from pyoxigraph import NamedNode, Quad, RdfFormat, Store, serialize

from router.graph.terms import PREFIXES, literal, term
from router.graph.triples import concept_node, profile_triples
from router.model import iris
from router.model.cards import OperationProfile
from router.model.vocabulary import Vocabulary

_REQUEST = f"{iris.BASE}request#"
_PREFIXES = {"r": PREFIXES["r"], "q": _REQUEST}

QUERY = """\
SELECT ?operation ?unmet WHERE {
  {
    q:request q:requires ?unmet .
    ?operation r:api ?api .
    FILTER NOT EXISTS { ?unmet q:through ?relation ; q:anyOf ?value . ?operation ?relation ?value }
  } UNION {
    q:request q:leavesOutDeprecated true .
    ?operation r:isDeprecated true .
    BIND (q:deprecation AS ?unmet)
  } UNION {
    q:request q:leavesOutDeprecated true ; q:today ?today .
    ?operation r:sunsetDate ?sunset .
    FILTER (?sunset < ?today)
    BIND (q:sunset AS ?unmet)
  } UNION {
    ?operation r:allowedEnvironments ?allowed .
    FILTER NOT EXISTS { q:request q:environment ?here . ?operation r:allowedEnvironments ?here }
    BIND (q:environment AS ?unmet)
  }
}"""

_RELATIONS = {
    "api": ("r:api",),
    "domain": ("r:domain", "r:inferredDomain"),
    "delivers": ("r:delivers", "r:inferredDelivers"),
    "supports": ("r:supports", "r:inferredSupports"),
}


@dataclass(frozen=True, kw_only=True)
class Constraints:
    """What an operation must satisfy. Each requirement lists the names that meet it, subclasses included."""

    environment: str
    today: date
    required: dict[str, list[str]]
    """Keyed by `api`, `domain`, `delivers` or `supports`."""
    include_deprecated: bool = False


def ineligible(
    profiles: Sequence[OperationProfile], constraints: Constraints, vocabulary: Vocabulary
) -> dict[str, str]:
    """Return the ids of the operations that the filter leaves out, each with a constraint that it does not meet."""
    store = Store()
    store.extend(_request_triples(constraints, vocabulary))
    store.extend(quad for profile in profiles for quad in profile_triples(profile, vocabulary))
    ids = {iris.operation_iri(profile.operation.id): profile.operation.id for profile in profiles}
    rows: Any = store.query(QUERY, prefixes=_PREFIXES)
    return {ids[operation.value]: unmet.value.removeprefix(_REQUEST) for operation, unmet in rows}


def request_turtle(constraints: Constraints, vocabulary: Vocabulary) -> str:
    triples = [quad.triple for quad in _request_triples(constraints, vocabulary)]
    prefixes = _PREFIXES | {name: PREFIXES[name] for name in ("fin", "xsd")}
    return (serialize(triples, format=RdfFormat.TURTLE, prefixes=prefixes) or b"").decode()


def _request_triples(constraints: Constraints, vocabulary: Vocabulary) -> list[Quad]:
    request = _q("request")
    quads = [
        Quad(request, _q("environment"), literal(constraints.environment)),
        Quad(request, _q("today"), literal(constraints.today)),
        Quad(request, _q("leavesOutDeprecated"), literal(not constraints.include_deprecated)),
    ]
    for kind, names in constraints.required.items():
        quads.append(Quad(request, _q("requires"), _q(kind)))
        quads += [Quad(_q(kind), _q("through"), term(relation)) for relation in _RELATIONS[kind]]
        for name in names:
            value = NamedNode(iris.api_iri(name)) if kind == "api" else concept_node(name, vocabulary)
            quads.append(Quad(_q(kind), _q("anyOf"), value))
    return quads


def _q(name: str) -> NamedNode:
    return NamedNode(_REQUEST + name)
