"""Exporting the graph for other tools: as RDF text, as an rdflib graph, or as a `.rete` file."""

from typing import IO, TYPE_CHECKING

import pyoxigraph
from pyoxigraph import DefaultGraph, RdfFormat, Store

from router.graph import dataset
from router.graph.terms import PREFIXES
from router.model.errors import InvalidArguments, InvalidSettings

if TYPE_CHECKING:
    import rdflib

FORMATS = {"turtle": RdfFormat.TURTLE, "ntriples": RdfFormat.N_TRIPLES, "jsonld": RdfFormat.JSON_LD}
_OTHER_NAMES = {"ttl": "turtle", "nt": "ntriples", "json": "jsonld"}


def rdf_format(name: str) -> pyoxigraph.RdfFormat:
    """Return the RDF format with this name or file extension."""
    folded = name.lower().replace("-", "").lstrip(".")
    if found := FORMATS.get(_OTHER_NAMES.get(folded, folded)):
        return found
    raise InvalidArguments(f"There is no format {name!r}.", hint=f"Use one of {', '.join(FORMATS)}, rete.")


def write(store: Store, output: IO[bytes], format_name: str, revision: int) -> None:
    if format_name.lower().lstrip(".") == "rete":
        _write_rete(store, output, revision)
    else:
        store.dump(output, rdf_format(format_name), from_graph=DefaultGraph(), prefixes=PREFIXES)


def to_rdflib(store: Store) -> "rdflib.Graph":
    import rdflib

    graph = rdflib.Graph()
    for prefix, namespace in PREFIXES.items():
        graph.bind(prefix, namespace, override=True)
    return graph.parse(data=store.dump(format=RdfFormat.N_TRIPLES, from_graph=DefaultGraph()), format="nt")


def _write_rete(store: Store, output: IO[bytes], revision: int) -> None:
    """Write one `.rete` file, which also carries the dataset's card and example queries."""
    try:
        import rete_graph  # type: ignore[import-untyped, import-not-found, unused-ignore]
    except ImportError:
        hint = "Install it with `pip install 'kg-api-router[rete]'`, or export as turtle."
        raise InvalidSettings("A .rete file needs the package rete-graph.", hint=hint) from None
    card = dataset.card(store, revision)
    triples = store.dump(format=RdfFormat.N_TRIPLES, from_graph=DefaultGraph()) or b""
    builder = rete_graph.Builder().add(triples.decode(), "nt").text_index().derive_card()
    builder.card(
        title=card.title,
        description=card.description,
        version=str(revision),
        apis=card.apis,
        operations=card.operations,
    )
    for example in dataset.examples():
        # Other readers have no predefined prefixes.
        used = "".join(f"PREFIX {name}: <{iri}>\n" for name, iri in PREFIXES.items() if f"{name}:" in example.query)
        builder.example(used + example.query, id=example.name, title=example.name, question=example.question)
    output.write(builder.run())
