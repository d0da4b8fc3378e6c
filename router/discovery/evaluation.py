"""Scoring `find` on labelled intents."""

from collections.abc import Callable, Sequence
from statistics import fmean

from router.discovery.finder import check_limit
from router.discovery.labels import Labelled
from router.model.errors import InvalidArguments
from router.model.evaluation import Evaluation, Miss
from router.model.results import Selection

_SHORT = 5


def evaluate(intents: Sequence[Labelled], find: Callable[..., Selection], *, limit: int) -> Evaluation:
    check_limit(limit)
    at_5, at_limit, doubted_served, doubted_unserved, misses, revision = [], [], [], [], [], 0
    for one in intents:
        selection = _ask(find, one, limit)
        revision, found, doubted = selection.revision, _ids(selection), not selection.confident
        missing = _unmet(one, selection)
        if one.needs:
            first = selection if limit >= _SHORT else _ask(find, one, _SHORT)
            at_5.append(1 - len(_unmet(one, first, _SHORT)) / len(one.needs))
            at_limit.append(1 - len(missing) / len(one.needs))
            doubted_served.append(doubted)
        else:
            doubted_unserved.append(doubted)
        if missing or not (one.needs or doubted):
            misses.append(
                Miss(line=one.line, id=one.id, intent=one.intent, missing=missing, found=found, confident=not doubted)
            )
    return Evaluation(
        revision=revision,
        limit=limit,
        served=len(at_limit),
        unserved=len(doubted_unserved),
        recall_at_5=_mean(at_5),
        recall=_mean(at_limit),
        complete=_mean([share == 1 for share in at_limit]),
        doubted_served=_mean(doubted_served),
        doubted_unserved=_mean(doubted_unserved),
        misses=tuple(misses),
    )


def _ask(find: Callable[..., Selection], one: Labelled, limit: int) -> Selection:
    try:
        return find(one.intent if isinstance(one.intent, str) else list(one.intent), limit=limit)
    except InvalidArguments as error:
        raise InvalidArguments(f"The intent on line {one.line} was refused. {error.message}", hint=error.hint) from None


def _ids(selection: Selection) -> tuple[str, ...]:
    return tuple(candidate.operation.id for candidate in selection.candidates)


def _unmet(one: Labelled, selection: Selection, most: int | None = None) -> tuple[tuple[str, ...], ...]:
    """An operation that was folded into a candidate counts as found."""
    found = {name for each in selection.candidates[:most] for name in (each.operation.id, *each.alternatives)}
    return tuple(need for need in one.needs if set(need).isdisjoint(found))


def _mean(values: Sequence[float]) -> float | None:
    # Rounded, so that a score which equals a floor is not a hair below it.
    return round(fmean(values), 9) if values else None
