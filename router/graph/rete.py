"""The graph as one `.rete` file, which carries its card and its example queries."""

from typing import IO

from pyoxigraph import DefaultGraph, RdfFormat, Store

from router.graph import profile
from router.graph.terms import PREFIXES
from router.model.errors import InvalidSettings


def write(store: Store, output: IO[bytes], revision: int) -> None:
    try:
        import rete_graph  # type: ignore[import-untyped, import-not-found, unused-ignore]
    except ImportError:
        hint = "Install it with `pip install 'kg-api-router[rete]'`, or export as turtle."
        raise InvalidSettings("A .rete file needs the package rete-graph.", hint=hint) from None
    card = profile.card(store, revision)
    triples = store.dump(format=RdfFormat.N_TRIPLES, from_graph=DefaultGraph()) or b""
    builder = rete_graph.Builder().add(triples.decode(), "nt").text_index().derive_card()
    builder.card(
        title=card.title,
        description=card.description,
        version=str(revision),
        apis=card.apis,
        operations=card.operations,
    )
    for example in profile.examples():
        # Other readers have no predefined prefixes.
        used = "".join(f"PREFIX {name}: <{iri}>\n" for name, iri in PREFIXES.items() if f"{name}:" in example.query)
        builder.example(used + example.query, id=example.name, title=example.name, question=example.question)
    output.write(builder.run())
