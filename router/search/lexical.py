"""Reading the inverted index. It proposes operations; discovery scores them."""

import math
from collections.abc import Iterable, Mapping, Sequence

import tantivy
from tantivy import Occur, Query

from router.search import documents
from router.search.documents import IndexedOperation

_IN_NAMES = 0.3
"""A word among an operation's field names counts for this much of one in its prose."""
_MOST_CACHED = 8000


class LexicalIndex:
    """One state of the word index. It never changes, so the operations read from it are cached."""

    def __init__(self, index: tantivy.Index) -> None:
        self._schema = index.schema
        self._searcher = index.searcher()
        self._size = self._searcher.num_docs
        self._cached: dict[int, IndexedOperation] = {}

    def word_count(self, stem: str) -> float:
        return self._searcher.doc_freq("prose", stem) + _IN_NAMES * self._searcher.doc_freq("names", stem)

    def type_count(self, name: str) -> int:
        return self._searcher.doc_freq("types", name)

    def rarity(self, count: float) -> float:
        """Return BM25's inverse document frequency. A tiny catalog counts as larger, so no word is common in it."""
        size = max(self._size, 40)
        return math.log(1 + (size - min(count, size) + 0.5) / (count + 0.5))

    def best(
        self, stems: Iterable[str], types: Mapping[str, float], required: Mapping[str, Sequence[str]], count: int
    ) -> list[IndexedOperation]:
        """Return the best matches among the operations that have one value of each required facet."""
        weighted = [(field, stem, weight) for stem in stems for field, weight in (("prose", 1), ("names", _IN_NAMES))]
        weighted += [("types", name, weight) for name, weight in types.items()]
        clauses = [
            (Occur.Should, Query.boost_query(Query.term_query(self._schema, field, text, "freq"), weight))
            for field, text, weight in weighted
        ]
        clauses += [
            (Occur.Must, Query.const_score_query(self._any(kind, names), 0)) for kind, names in required.items()
        ]
        return self._fetch(Query.boolean_query(clauses), count)

    def by_keys(self, keys: Sequence[int]) -> list[IndexedOperation]:
        cached = self._cached
        found = [hit for key in keys if (hit := cached.get(key))]
        missing = list(set(keys) - {hit.key for hit in found})
        if missing:
            found += self._fetch(Query.term_set_query(self._schema, "key", missing), len(missing))
        return found

    def with_facet(self, kind: str, names: Sequence[str], count: int) -> list[IndexedOperation]:
        return self._fetch(self._any(kind, names), count) if names else []

    def facet_values(self, kind: str, required: Mapping[str, Sequence[str]]) -> list[str]:
        """Return the values of one facet among the operations that have the required facets."""
        clauses = [(Occur.Must, self._any(name, names)) for name, names in required.items()]
        within = Query.boolean_query(clauses) if clauses else Query.all_query()
        prefix = documents.facet(kind, "")
        found = self._searcher.terms_with_prefix("facet", prefix, filter_query=within)
        return sorted(term.removeprefix(prefix) for term, count in found if count)

    def _any(self, kind: str, names: Sequence[str]) -> Query:
        return Query.term_set_query(self._schema, "facet", [documents.facet(kind, name) for name in names])

    def _fetch(self, query: Query, count: int) -> list[IndexedOperation]:
        addresses = [address for _, address in self._searcher.search(query, count, count=False).hits]
        if len(self._cached) > _MOST_CACHED:
            self._cached = {}
        cached, found = self._cached, []
        for key, address in zip(self._searcher.fast_field_values("key", addresses), addresses, strict=True):
            if (hit := cached.get(int(key or 0))) is None:
                hit = documents.stored(self._searcher.doc(address))
                cached[hit.key] = hit
            found.append(hit)
        return found
