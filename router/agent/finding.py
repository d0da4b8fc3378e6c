"""What `find_tools` gives a model: a short list, and enough about the best to call them without describing them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from router.exact import exactjson, trimming
from router.model.errors import RouterError
from router.model.results import Candidate, Selection
from router.model.tools import Tools

FOUND_TOKENS = 800
"""With a host's tool definitions and one description, this keeps what is read before a first call under 4,000."""
CODE_AGENT_FOUND_TOKENS = 1200
"""The code agent's prompt is shorter than those definitions, which leaves room for more signatures."""
_LIST_TOKENS = 400
_USUAL_LIMIT = 8
"""A model that asks for more candidates than this gets as long a list as fits."""
_WIDEST = 40
_FEWEST = 3
_MOST_SIGNATURES = 4
"""This limits the signatures of operations. A capability's is short, so only the budget limits those."""
_SUMMARY_CHARS = 120
_ALTERNATIVES = 3
_NEAR_THE_TOP = 4
"""A capability among this many of a need's best candidates is taken to serve it."""


def select_candidates(tools: Tools, needs: list[str], limit: int) -> Selection:
    """Find candidates. Several needs share the usual limit, so look further for the capability that serves each."""
    wider = _NEAR_THE_TOP * len(needs) if isinstance(needs, list) and limit == _USUAL_LIMIT else 0
    if wider <= _USUAL_LIMIT:
        return tools.find(needs, limit=limit)
    selection = tools.find(needs, limit=min(wider, _WIDEST))
    candidates = selection.candidates
    positions = dict.fromkeys([*_leading(candidates), *_capabilities(candidates), *range(len(candidates))])
    return replace(selection, candidates=tuple(candidates[index] for index in sorted(list(positions)[:limit])))


def found(tools: Tools, selection: Selection, budget: int) -> dict[str, Any]:
    """Render a selection as plain data, within a budget of tokens."""
    total = len(selection.candidates)
    # No candidate takes under 20 tokens, so there is no need to measure a longer list.
    candidates = selection.candidates[: budget // 20]
    listed = [_listed(candidate) for candidate in candidates]
    result: dict[str, Any] = {"confident": selection.confident, "candidates": listed}
    if selection.processes:
        result["processes"] = list(selection.processes)
    best = [listed[index] for index in dict.fromkeys([*_leading(candidates), *_capabilities(candidates)])]
    best += _runner_up(listed, best)
    lesser = [entry for entry in listed if entry not in best]

    def drop(entries: list[dict[str, Any]], *, room: int, fewest: int) -> None:
        while entries and len(listed) > fewest and _size(result) > room:
            listed.remove(entries.pop())
            result["more"] = f"{total - len(listed)} weaker ones left out."

    for entry in reversed(listed[1:]):
        if _size(result) > _LIST_TOKENS * 3 // 4:
            del entry["why"]
    drop(lesser, room=budget if total > _USUAL_LIMIT else _LIST_TOKENS, fewest=1)
    drop(best, room=budget, fewest=1)
    by_name = {_name(entry): entry for entry in reversed(best)}
    names = list(dict.fromkeys(map(_name, best)))
    without_signature = [name for name in names if not by_name[name]["capabilities"]][_MOST_SIGNATURES:]
    for name in [name for name in names if name not in without_signature] if selection.confident else names[:1]:
        _add_signature(tools, by_name[name], name)
        drop(lesser, room=budget, fewest=_FEWEST)
        if _size(result) > budget:
            by_name[name].pop("signature", None)
    return result


def _name(entry: dict[str, Any]) -> str:
    """Return the name to call it by."""
    return str(next(iter(entry["capabilities"]), entry["name"]))


def _listed(candidate: Candidate) -> dict[str, Any]:
    summary = candidate.operation.summary or ""
    optional = {
        "alternatives": list(candidate.alternatives[:_ALTERNATIVES]),
        "prerequisite_of": candidate.prerequisite_of,
    }
    return {
        "name": candidate.operation.id,
        "summary": summary if len(summary) <= _SUMMARY_CHARS else summary[:_SUMMARY_CHARS] + "…",
        "effect": candidate.operation.effect,
        "capabilities": list(candidate.operation.provides),
        "why": candidate.why,
        **{key: value for key, value in optional.items() if value},
    }


def _leading(candidates: Sequence[Candidate]) -> list[int]:
    """Return the positions of the best candidate for each need, and then of what must be called before those."""
    first: dict[str | None, int] = {}
    for index, candidate in enumerate(candidates):
        if not candidate.prerequisite_of:
            first.setdefault(candidate.need, index)
    names = {candidates[index].operation.id for index in first.values()}
    return [*first.values(), *(index for index, one in enumerate(candidates) if one.prerequisite_of in names)]


def _capabilities(candidates: Sequence[Candidate]) -> list[int]:
    """Return the position of each need's best capability, if it is near the top and has the top candidate's effect."""
    by_need: dict[str | None, list[int]] = {}
    for index, candidate in enumerate(candidates):
        by_need.setdefault(candidate.need, []).append(index)
    positions = []
    for indexes in by_need.values():
        effect = candidates[indexes[0]].operation.effect
        near = ((index, candidates[index].operation) for index in indexes[:_NEAR_THE_TOP])
        positions += [index for index, operation in near if operation.provides and operation.effect == effect][:1]
    return positions


def _runner_up(listed: list[dict[str, Any]], best: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the one other read that a model is likeliest to choose, given that it is told to prefer a capability."""
    if not best or best[0]["effect"] != "read":
        return []
    names = {_name(entry) for entry in best}
    reads = [entry for entry in listed if entry["effect"] == "read" and _name(entry) not in names]
    capabilities = [entry for entry in reads if entry["capabilities"]]
    return (capabilities or (reads if len(best) == 1 else []))[:1]


def _add_signature(tools: Tools, entry: dict[str, Any], name: str) -> None:
    # A find is still of use without it, as when the caller has used up its quota of descriptions.
    with suppress(RouterError):
        entry["signature"] = str(tools.describe(name, "signature"))


def _size(result: dict[str, Any]) -> int:
    return trimming.estimate_tokens(exactjson.text(result))
