"""Judging whether anything in the catalog seems to serve an intent."""

from collections.abc import Sequence

from router.discovery.ranking import Ranking
from router.discovery.signals import NeedScores

_JUDGED = 5
_THRESHOLD_WITH_VECTORS = 0.5
_THRESHOLD_BY_WORDS = 0.23


def is_confident(ranking: Ranking, eligible: Sequence[int]) -> bool:
    """Return whether the best matches seem to serve the intent: each listed need, or a sentence as a whole."""
    judged = ranking.needs if ranking.listed else ranking.needs[:1]
    return bool(eligible) and all(not scores.need.text or margin(scores, eligible) >= 0 for scores in judged)


def margin(scored: NeedScores, eligible: Sequence[int]) -> float:
    """Return how far the evidence for the best few lies above what an intent that nothing serves usually finds."""
    need = scored.need
    best = sorted(eligible, key=lambda position: -scored.total[position])[:_JUDGED]
    concepts, words, coverage = (float(scored.signals[name][best].max()) for name in ("concepts", "words", "coverage"))
    if scored.similarity is not None:
        nearest = float(scored.similarity[best].max())
        return nearest + 0.4 * concepts + 0.35 * coverage - 0.18 * need.absent - _THRESHOLD_WITH_VECTORS
    known = len(need.rarities) / max(len(need.words), 1)
    evidence = 0.48 * concepts + 0.21 * words + 0.5 * known * coverage
    return evidence - 0.15 * need.absent - 0.2 * (1 - known) - _THRESHOLD_BY_WORDS
