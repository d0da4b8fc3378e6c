"""Reading the inverted index. It proposes operations; discovery scores them."""

import math
from collections.abc import Iterable, Mapping, Sequence

import tantivy
from tantivy import Occur, Query

from router.search import documents
from router.search.documents import IndexedOperation

_IN_NAMES = 0.3
"""A word among an operation's field names counts for this much of one in its prose."""
_KEPT = 8000


class LexicalIndex:
    """One state of the index. It never changes, so what is read can be kept."""

    def __init__(self, index: tantivy.Index) -> None:
        self._schema = index.schema
        self._searcher = index.searcher()
        self._size = self._searcher.num_docs
        self._kept: dict[int, IndexedOperation] = {}

    def word_count(self, stem: str) -> float:
        return self._searcher.doc_freq("prose", stem) + _IN_NAMES * self._searcher.doc_freq("names", stem)

    def type_count(self, name: str) -> int:
        return self._searcher.doc_freq("types", name)

    def rarity(self, count: float) -> float:
        """BM25's inverse document frequency. A tiny catalog counts as a small one, in which no word is common."""
        size = max(self._size, 40)
        return math.log(1 + (size - min(count, size) + 0.5) / (count + 0.5))

    def best(
        self, stems: Iterable[str], types: Mapping[str, float], required: Mapping[str, Sequence[str]], count: int
    ) -> list[IndexedOperation]:
        """The best matches among the operations that have one of each required facet."""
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
        kept = self._kept
        found = [one for key in keys if (one := kept.get(key))]
        missing = list(set(keys) - {one.key for one in found})
        return found + (
            self._fetch(Query.term_set_query(self._schema, "key", missing), len(missing)) if missing else []
        )

    def with_facet(self, kind: str, names: Sequence[str], count: int) -> list[IndexedOperation]:
        return self._fetch(self._any(kind, names), count) if names else []

    def facet_values(self, kind: str, required: Mapping[str, Sequence[str]]) -> list[str]:
        """The values of one facet, among the operations that have the required ones."""
        clauses = [(Occur.Must, self._any(name, names)) for name, names in required.items()]
        within = Query.boolean_query(clauses) if clauses else Query.all_query()
        prefix = documents.facet(kind, "")
        found = self._searcher.terms_with_prefix("facet", prefix, filter_query=within)
        return sorted(term.removeprefix(prefix) for term, count in found if count)

    def _any(self, kind: str, names: Sequence[str]) -> Query:
        return Query.term_set_query(self._schema, "facet", [documents.facet(kind, name) for name in names])

    def _fetch(self, query: Query, count: int) -> list[IndexedOperation]:
        addresses = [address for _, address in self._searcher.search(query, count, count=False).hits]
        if len(self._kept) > _KEPT:
            self._kept = {}
        kept, found = self._kept, []
        for key, address in zip(self._searcher.fast_field_values("key", addresses), addresses, strict=True):
            if (one := kept.get(int(key or 0))) is None:
                one = documents.stored(self._searcher.doc(address))
                kept[one.key] = one
            found.append(one)
        return found
