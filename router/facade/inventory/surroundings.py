"""The part of the graph around one API or operation, small enough to draw."""

from collections import Counter, defaultdict
from typing import Any

from router.catalog import Revision
from router.facade.inventory.served import Served
from router.model.inventory import (
    Surroundings,
    Tie,
)

_MOST_DRAWN_FROM = 500
_MOST_TIES = {"domain": 3, "supports": 5, "delivers": 8}
_MOST_RIVALS = 8


def surroundings(served: Served, facet: str, name: str, api: str) -> Surroundings:
    hits = served.services.index.view().lexical.with_facet(facet, [name], _MOST_DRAWN_FROM + 1)
    counts: dict[Any, Counter[tuple[str, bool]]] = {relation: Counter() for relation in _MOST_TIES}
    for profile in (hit.profile for hit in hits):
        for tags, inferred in ((profile.declared, False), (profile.inferred, True)):
            named = {"domain": [tags.domain or ""], "supports": tags.supports, "delivers": tags.delivers}
            for relation, concepts in named.items():
                counts[relation].update((one, inferred) for one in concepts if one)
    ties = [tie for relation, counted in counts.items() for tie in _ties(relation, counted, served.revision)]
    rivals = defaultdict(list)
    for capability in (tie.concept for tie in ties if tie.is_capability):
        for other in sorted({one.operation.api for one in served.revision.providers(capability)} - {api}):
            rivals[other].append(capability)
    known = sum(len({concept for concept, _ in counted}) for counted in counts.values())
    return Surroundings(
        ties=ties,
        rivals=dict(sorted(rivals.items(), key=lambda pair: -len(pair[1]))[:_MOST_RIVALS]),
        cut=len(hits) > _MOST_DRAWN_FROM or known > len(ties) or len(rivals) > _MOST_RIVALS,
    )


def _ties(relation: Any, counts: Counter[tuple[str, bool]], revision: Revision) -> list[Tie]:
    """Declared first, then the commonest. What is declared of some operations is not drawn again as inferred."""
    kept = [(name, inferred) for name, inferred in counts if not (inferred and (name, False) in counts)]
    kept.sort(key=lambda pair: (pair[1], -counts[pair], pair[0]))
    return [
        Tie(
            relation=relation,
            concept=name,
            inferred=inferred,
            operations=counts[name, inferred],
            is_capability=relation == "delivers" and name in revision.vocabulary.capabilities,
        )
        for name, inferred in kept[: _MOST_TIES[relation]]
    ]
