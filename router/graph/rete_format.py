"""What the router puts in a `.rete` file, beside the graph, so that a reader can answer from a small part of it.

The engine checks no block that it reads, and answers wrongly from a damaged one. So the export ends with a trailer of
checksums, after the last section, where the engine does not look:

    the engine's bytes | a CRC-32 for each block of them | their length | a CRC-32 of that table | a marker
"""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any

import msgspec
from pyoxigraph import BlankNode, CanonicalizationAlgorithm, Dataset, Literal, NamedNode, Store

from router.graph import dataset
from router.graph.terms import PREFIXES, is_catalog, term
from router.model import iris
from router.model.errors import InvalidSettings
from router.model.graph import DatasetCard, DatasetSchema

MAGIC = b"RETE"
"""Every file begins and ends with this."""
BLOCK_BYTES = 16_384
FOOTER = struct.Struct(">QI12s")
MARKER = b"crc32-16" + MAGIC
SUMMARY_GRAPH = NamedNode(f"{iris.BASE}summary")
"""A named graph with one triple, whose value is a `Summary` as JSON."""
ONTOLOGY_GRAPH = NamedNode(f"{iris.BASE}ontology")
"""A named graph with a copy of the ontology, so that the shapes can be read without scanning the catalog."""


@dataclass(frozen=True)
class Summary:
    """The answers that would otherwise need the whole graph."""

    card: DatasetCard
    schema: DatasetSchema
    restricted: bool
    """Whether the file holds a caller's view, which has no content hashes."""


def require_engine() -> Any:
    """Return the package that reads and writes the format, which is optional."""
    try:
        import rete_graph  # type: ignore[import-untyped, import-not-found, unused-ignore]
    except ImportError:
        hint = "Install it with `pip install 'kg-api-router[rete]'`, or export as turtle."
        raise InvalidSettings("A .rete file needs the package rete-graph.", hint=hint) from None
    return rete_graph


@cache
def releases() -> str:
    """Name the releases of the router and of the engine. Another release of either may write other bytes."""
    return f"{version('kg-api-router')}-{require_engine().__version__}"


def build(store: Store, revision: int, *, restricted: bool) -> bytes:
    """Return the file for a snapshot. Equal graphs give equal bytes, under one release of the engine."""
    builder = require_engine().Builder().text_index().derive_card()
    card = dataset.card(store, revision)
    builder.add("".join(sorted(_lines(store, Summary(card, dataset.schema(store), restricted)))), "nq")
    builder.card(
        title=card.title,
        description=card.description,
        version=str(revision),
        apis=card.apis,
        operations=card.operations,
        block_checksums=True,
    )
    for example in dataset.examples():
        # Other readers have no predefined prefixes.
        used = "".join(declaration(name) for name in PREFIXES if f"{name}:" in example.query)
        builder.example(used + example.query, id=example.name, title=example.name, question=example.question)
    content: bytes = builder.run()
    table = block_checksums(content)
    return content + table + FOOTER.pack(len(content), zlib.crc32(table), MARKER)


def declaration(prefix: str) -> str:
    return f"PREFIX {prefix}: <{PREFIXES[prefix]}>\n"


def block_checksums(content: bytes) -> bytes:
    """Return four bytes for each block of the content, which begins at the start of a block."""
    view = memoryview(content)
    return b"".join(zlib.crc32(view[at : at + BLOCK_BYTES]).to_bytes(4) for at in range(0, len(view), BLOCK_BYTES))


def _lines(store: Store, summary: Summary) -> Iterator[str]:
    """Yield N-Quads. Each snapshot names its blank nodes at random, so they are given their canonical names."""
    ontology = Dataset()
    for quad in store:
        if is_catalog(quad.subject) and not isinstance(quad.object, BlankNode):
            yield f"{quad} .\n"
        else:
            ontology.add(quad)
    ontology.canonicalize(CanonicalizationAlgorithm.RDFC_1_0)
    for quad in ontology:
        yield f"{quad} .\n"
        if not is_catalog(quad.subject):
            yield f"{quad} {ONTOLOGY_GRAPH} .\n"
    yield f"{SUMMARY_GRAPH} {term('rdf:value')} {Literal(msgspec.json.encode(summary).decode())} {SUMMARY_GRAPH} .\n"
