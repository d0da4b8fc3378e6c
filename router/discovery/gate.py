"""Eligibility for one request: each operation is put to the SPARQL filter once."""

from collections.abc import Sequence

from router.graph import eligibility
from router.model.results import Explanation
from router.search.documents import Stored
from router.search.index import View


class Gate:
    def __init__(self, view: View, constraints: eligibility.Constraints) -> None:
        self.required = constraints.required
        self._view = view
        self._constraints = constraints
        self._verdicts: dict[str, str | None] = {}

    def filter(self, operations: Sequence[Stored]) -> list[Stored]:
        if fresh := [one.profile for one in operations if one.id not in self._verdicts]:
            unmet = eligibility.ineligible(fresh, self._constraints, self._view.linker.vocabulary)
            self._verdicts |= {one.operation.id: unmet.get(one.operation.id) for one in fresh}
        return [one for one in operations if self._verdicts[one.id] is None]

    def among(self, ids: Sequence[str]) -> list[Stored]:
        return self.filter(self._view.lexicon.with_facet("id", ids, len(ids)))

    def explanation(self) -> Explanation:
        return Explanation(
            sparql=eligibility.QUERY,
            request=eligibility.request_turtle(self._constraints, self._view.linker.vocabulary),
            left_out={name: unmet for name, unmet in self._verdicts.items() if unmet},
        )
