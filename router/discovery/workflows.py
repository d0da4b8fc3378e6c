"""Places each workflow against its own steps: ahead if the intent is the whole process, behind if it is one step."""

import re
from collections.abc import Mapping
from dataclasses import replace

from router.discovery.intent import ParsedNeed
from router.discovery.ranking import Ranking
from router.meaning import words
from router.search.documents import IndexedOperation

_MARGIN = 0.01
_IN_PROSE = 0.7
"""The least weight of a word that stands in a title or a description, and not just in a field's name."""
_IN_TITLE = 0.9
_MOST_OF_SUMMARY = 0.75
_CONDITION = re.compile(r"\b(?:if|once|when|unless|until|after|provided)\b", re.IGNORECASE)


def with_workflows_placed(ranking: Ranking) -> Ranking:
    """Return the ranking with each workflow's score moved just past its best step's, where it is on the wrong side."""
    workflows = [at for at, hit in enumerate(ranking.pool) if hit.uses]
    if not workflows or not ranking.needs[0].need.text:
        return ranking
    positions, merged = {hit.id: at for at, hit in enumerate(ranking.pool)}, ranking.merged.copy()
    steps = {at: _steps(ranking, at, positions) for at in workflows}
    # An inner workflow has fewer steps, so it is placed before the one that calls it.
    for at in sorted(filter(steps.__getitem__, workflows), key=lambda at: len(steps[at])):
        best = merged[steps[at]].max()
        if _asks_for_whole(ranking, at, steps[at]):
            merged[at] = max(merged[at], best + _MARGIN)
        elif _asks_for_one_step(ranking, at, steps[at]):
            merged[at] = min(merged[at], best - _MARGIN)
    return replace(ranking, merged=merged)


def _steps(ranking: Ranking, workflow: int, positions: Mapping[str, int]) -> list[int]:
    """Return the positions of a workflow's steps in the pool, with those of the workflows that it calls."""
    found = [workflow]
    for at in found:
        found += {positions[name] for name in ranking.pool[at].uses if name in positions} - set(found)
    return sorted(found[1:])


def _asks_for_whole(ranking: Ranking, at: int, steps: list[int]) -> bool:
    """Say whether the intent spans several of the steps, or says what the workflow does and no one step does."""
    parts = ranking.needs if ranking.listed else ranking.needs[1:]
    leaders = {int(max((i for i in range(len(part.total)) if i != at), key=part.total.__getitem__)) for part in parts}
    if len(leaders) > 1 and leaders <= set(steps):
        return True
    if ranking.listed:
        return False
    workflow, asked = ranking.pool[at], ranking.needs[0].need.rarities
    if _share(workflow, asked) < 0.5:
        return False
    summary = set(words.terms(workflow.profile.operation.summary))
    if summary and len(summary & asked.keys()) >= _MOST_OF_SUMMARY * len(summary):
        return True
    hits = [ranking.pool[step] for step in steps]
    closest = max(hits, key=lambda hit: _share(hit, asked))
    own = [stem for stem in asked if workflow.terms.get(stem, 0) >= _IN_TITLE and stem not in closest.terms]
    if len(own) > 1 or (len(workflow.uses) > 1 and _is_conditional_change(ranking.needs[0].need, workflow)):
        return True
    shared = {stem for stem in asked if stem in workflow.terms and any(_says(hit, stem) for hit in hits)}
    return not any(all(_says(hit, stem) for stem in shared) for hit in hits)


def _is_conditional_change(need: ParsedNeed, workflow: IndexedOperation) -> bool:
    """Say whether the intent is like "pay if there are funds", which no single call does, and not "see if …"."""
    action, *condition = _CONDITION.split(need.text, maxsplit=1)
    is_named = any(workflow.terms.get(stem, 0) >= _IN_TITLE for stem in words.terms(action))
    return bool(condition) and is_named and need.reads <= 0 and workflow.profile.operation.effect == "write"


def _asks_for_one_step(ranking: Ranking, at: int, steps: list[int]) -> bool:
    """Say whether one step answers a fair part of what the workflow does. If none does, the scores decide."""
    if ranking.listed:
        return True
    asked = ranking.needs[0].need.rarities
    return max(_share(ranking.pool[step], asked) for step in steps) * 3 >= _share(ranking.pool[at], asked)


def _says(hit: IndexedOperation, stem: str) -> bool:
    return hit.terms.get(stem, 0) >= _IN_PROSE


def _share(hit: IndexedOperation, asked: Mapping[str, float]) -> float:
    """Return how much of the intent an operation has words for, weighing each by its rarity."""
    return sum(rarity for stem, rarity in asked.items() if stem in hit.terms) / (sum(asked.values()) or 1)
