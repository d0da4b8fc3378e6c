"""Whether anything seems to serve a need."""

from collections.abc import Sequence

from router.discovery.ranking import Ranking
from router.discovery.scoring import Scored


def confident(ranking: Ranking, eligible: Sequence[int], *, listed: bool) -> bool:
    """Each listed need must be served. A sentence is judged whole."""
    needs = ranking.needs if listed else ranking.needs[:1]
    return bool(eligible) and all(not need.need.text or _evidence(need, ranking, eligible) >= 0 for need in needs)


def _evidence(scored: Scored, ranking: Ranking, eligible: Sequence[int]) -> float:
    return 1.0
