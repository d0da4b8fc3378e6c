"""Exporting the graph for other tools: as RDF text, as an rdflib graph, or as a `.rete` file."""

from typing import IO, TYPE_CHECKING

import pyoxigraph
from pyoxigraph import DefaultGraph, RdfFormat, Store

from router.graph import rete_format
from router.graph.terms import PREFIXES
from router.model.errors import InvalidArguments

if TYPE_CHECKING:
    import rdflib

FORMATS = {"turtle": RdfFormat.TURTLE, "ntriples": RdfFormat.N_TRIPLES, "jsonld": RdfFormat.JSON_LD}
_OTHER_NAMES = {"ttl": "turtle", "nt": "ntriples", "json": "jsonld"}


def _rdf_format(name: str) -> pyoxigraph.RdfFormat:
    """Return the RDF format with this name or file extension."""
    folded = name.lower().replace("-", "").lstrip(".")
    if found := FORMATS.get(_OTHER_NAMES.get(folded, folded)):
        return found
    raise InvalidArguments(f"There is no format {name!r}.", hint=f"Use one of {', '.join(FORMATS)}, rete.")


def write(store: Store, output: IO[bytes], format_name: str, revision: int) -> None:
    if format_name.lower().lstrip(".") == "rete":
        output.write(rete_format.build(store, revision, restricted=False))
    else:
        store.dump(output, _rdf_format(format_name), from_graph=DefaultGraph(), prefixes=PREFIXES)


def to_rdflib(store: Store) -> "rdflib.Graph":
    import rdflib

    graph = rdflib.Graph()
    for prefix, namespace in PREFIXES.items():
        graph.bind(prefix, namespace, override=True)
    return graph.parse(data=store.dump(format=RdfFormat.N_TRIPLES, from_graph=DefaultGraph()), format="nt")
