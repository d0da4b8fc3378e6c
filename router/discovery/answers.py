"""From what a need seems to mean to the operations that answer it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from router.meaning.phrases import Meaning
from router.search.documents import IndexedOperation
from router.search.index import SearchView
from router.search.vectors import Floats

_REMEDY_WEIGHT = 1.5
"""How far a need's vector moves toward the remedy of a situation that it surely describes."""
_ONLY_HELPS = 0.6
"""The weight of an answer that only helps, where one that resolves the situation has 1."""
_SAME_EFFECT = 0.4
_OTHER_EFFECT = 0.1
"""An operation on the right data type with another action: one that also reads or also writes, or one that does not."""
HALF_ABOUT = 0.6
"""An operation with this weight for a data type counts as half about it. Greater weights approach a whole."""


@dataclass(frozen=True, slots=True)
class AnswerPath:
    """A path through the ontology from an example phrase to an action on a data type."""

    text: str
    action: str | None
    reads: bool
    weight: float


Answers = dict[str, list[AnswerPath]]
"""The paths that lead to each data type."""


def link_by_meaning(
    texts: Sequence[str], queries: Floats | None, view: SearchView
) -> tuple[list[Answers], Floats | None]:
    """Return what answers each text, and their vectors moved toward those answers. It embeds nothing."""
    if queries is None or view.phrases is None:
        return [_answers(view.linker.phrasebook.by_words(text), view) for text in texts], queries
    found, moved = [], queries.copy()
    for index, query in enumerate(queries):
        meanings = view.phrases.meanings(query)
        found.append(_answers(meanings, view))
        served = [meaning for meaning in meanings if _answers([meaning], view)]
        moved[index] = view.phrases.toward_remedies(query, served, _REMEDY_WEIGHT)
    return found, moved


def best_answer(answers: Answers, operation: IndexedOperation) -> tuple[float, str]:
    """Return how well the operation answers a need, from 0 to 1, and the path that shows it."""
    return max(_fits(answers, operation), default=(0.0, "")) if answers else (0.0, "")


def _fits(answers: Answers, operation: IndexedOperation) -> Iterator[tuple[float, str]]:
    """An operation that names a type in passing, as a crypto wallet's does an address, is no answer about it."""
    strongest = max(operation.types.values(), default=1)
    for name, about in operation.types.items():
        for path in answers.get(name, ()):
            if path.action is None or path.action in operation.actions or (path.reads and operation.reads):
                fit = 1.0
            else:
                fit = _SAME_EFFECT if not path.reads and not operation.reads else _OTHER_EFFECT
            yield path.weight * fit * about / (about + HALF_ABOUT) * (about / strongest) ** 2, path.text


def _answers(meanings: Sequence[Meaning], view: SearchView) -> Answers:
    """Follow each meaning to the data types that the catalog has."""
    found: Answers = {}
    concepts = view.linker.vocabulary.concepts
    for meaning in meanings:
        start = f'like "{meaning.phrase}" → {meaning.situation.name}'
        for answer in meaning.situation.answers:
            weight = meaning.strength * (_ONLY_HELPS if answer.only_helps else 1)
            reads = answer.action is not None and concepts[answer.action].effect == "read"
            relation = "helped by" if answer.only_helps else "answered by"
            for name in filter(view.lexical.type_count, answer.types):
                text = f"{start} → {relation} {answer.action} {name}" if answer.action else start
                found.setdefault(name, []).append(AnswerPath(text, answer.action, reads, weight))
    return found
