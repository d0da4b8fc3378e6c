"""BM25 over an operation's words and concepts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tantivy import Occur, Query

from router.search import documents
from router.search.documents import Stored
from router.search.index import View

_FIELD_WEIGHTS = {"title": 1.0, "path": 0.6, "text": 0.6, "fields": 0.3, "api": 0.4, "concepts": 1.5}


@dataclass(frozen=True)
class Hit:
    stored: Stored
    score: float


def search(
    view: View,
    stems: Mapping[str, float],
    concepts: Mapping[str, float],
    required: Mapping[str, Sequence[str]],
    *,
    offset: int,
    count: int,
) -> list[Hit]:
    """Rank by weighted stems and concepts, among the operations that have one of each required facet."""
    weighted = [(name, stem, weight) for name in documents.WORD_FIELDS for stem, weight in stems.items()]
    weighted += [("concepts", concept, weight) for concept, weight in concepts.items()]
    clauses = [
        (
            Occur.Should,
            Query.boost_query(Query.term_query(view.schema, name, text, "freq"), weight * _FIELD_WEIGHTS[name]),
        )
        for name, text, weight in weighted
    ]
    for kind, names in required.items():
        facets = Query.term_set_query(view.schema, "facet", [documents.facet(kind, name) for name in names])
        clauses.append((Occur.Must, Query.const_score_query(facets, 0)))
    found = view.searcher.search(Query.boolean_query(clauses), count, count=False, offset=offset)
    return [Hit(documents.stored(view.searcher.doc(address)), score) for score, address in found.hits]
