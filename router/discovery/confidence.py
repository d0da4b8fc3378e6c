"""Whether anything seems to serve a need."""

from collections.abc import Sequence

from router.discovery.ranking import Ranking
from router.discovery.scoring import Scored

_JUDGED = 5
_WITH_VECTORS = 0.44
_BY_WORDS = 0.23


def confident(ranking: Ranking, eligible: Sequence[int], *, listed: bool) -> bool:
    """Each listed need must be served. A sentence is judged whole."""
    if not eligible:
        return False
    served = [not one.need.text or _margin(one, eligible) >= 0 for one in ranking.needs]
    return all(served) if listed else served[0]


def _margin(scored: Scored, eligible: Sequence[int]) -> float:
    """How far the evidence of the best few lies above what an unserved intent usually finds."""
    need = scored.need
    best = sorted(eligible, key=lambda one: -scored.total[one])[:_JUDGED]
    by_word = scored.by_word[:, best]
    concepts, words = float(scored.by_concepts[best].max()), float(by_word.sum(axis=0).max())
    if scored.similarity is not None:
        return float(scored.similarity[best].max()) + (concepts + words) / 2 - 0.18 * need.absent - _WITH_VECTORS
    rarities = list(need.rarities.values())
    known = len(rarities) / max(len(need.words), 1)
    covered = known * float((rarities @ (by_word > 0)).max()) / sum(rarities) if rarities else 0
    return concepts + words / 2 + 0.4 * covered - 0.15 * need.absent - 0.2 * (1 - known) - _BY_WORDS
