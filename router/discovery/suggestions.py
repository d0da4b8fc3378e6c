"""Example intents drawn from finds that led to a successful call. They are computed on request, and not stored."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from router.audit import AuditLog, Record
from router.catalog import Revision
from router.meaning import words
from router.meaning.linker import Linker, linker_for
from router.model.notes import LONGEST_NOTE, Suggestion, one_line

_TOKEN = re.compile(r"""(["'(\[]*)(.*?)((?:['\u2019]s)?["')\],;:?!.]*)""")
_REPEATED = re.compile(r"(<[^<>]+>)(?: \1)+")
_SPACED_IBAN = re.compile(r"\b[A-Z]{2}[0-9]{2}(?: [A-Z0-9]{4}){2,7}(?: [0-9]{1,3})?\b")
_RECORDS_READ = 20_000
_FINDS_LOOKED_BACK = 50
_WITHIN = timedelta(minutes=15)


def suggest(audit: AuditLog, revision: Revision, *, api: str | None, actor: str | None) -> list[Suggestion]:
    """Suggest example intents: the most used first, and of those the worst ranked, where an example helps most."""
    led = {pair: rank for pair, rank in _led_to_calls(audit, api) if revision.entry(pair[1])}
    if not led:
        return []
    personal = audit.reveal([find for find, _ in led], actor=actor, reason="suggest example intents")
    linker = linker_for(revision)
    placeholders = _Placeholders(linker)
    ranks: dict[tuple[str, str], list[int]] = defaultdict(list)
    wording: dict[tuple[str, str], str] = {}
    for (find, operation), rank in led.items():
        text = placeholders.put_in(_need(personal.get(find, {}).get("intent"), operation, revision, linker))
        if text and len(text) <= LONGEST_NOTE:
            ranks[operation, text.casefold()].append(rank)
            wording.setdefault((operation, text.casefold()), text)
    found = [
        Suggestion(
            id=f"s{audit.pseudonym(' '.join(key))[:10]}",
            operation=key[0],
            text=text,
            uses=len(ranks[key]),
            rank=max(ranks[key]),
        )
        for key, text in wording.items()
    ]
    return sorted(found, key=lambda item: (-item.uses, -item.rank, item.operation, item.text))


class _Placeholders:
    """Replaces the values in an intent with placeholders such as `<number>`, so that its wording can be kept.

    It goes by shape, so a name or an address in plain words stays, and a person must still read the result.
    """

    def __init__(self, linker: Linker) -> None:
        self._linker = linker
        self._labels = {label for concept in linker.vocabulary.concepts.values() for label in concept.labels}

    def put_in(self, intent: str) -> str:
        text = _SPACED_IBAN.sub(lambda found: found[0].replace(" ", ""), one_line(intent))
        return _REPEATED.sub(r"\1", " ".join(map(self._replaced, text.split())))

    def _replaced(self, token: str) -> str:
        parts = _TOKEN.fullmatch(token)
        # The vocabulary's own abbreviations look like tickers or codes, and are what makes the wording useful.
        if parts is None or parts[2] in self._labels:
            return token
        kind = self._kind(parts[2])
        return f"{parts[1]}<{kind}>{parts[3]}" if kind else token

    def _kind(self, word: str) -> str | None:
        if values := self._linker.values(word):
            concept = values[0].concept
            return concept.labels[0] if concept.labels else concept.name
        if "://" in word:
            return "link"
        if "@" in word:
            return "address"
        return "number" if any(map(str.isdigit, word)) else None


def _led_to_calls(audit: AuditLog, api: str | None) -> Iterator[tuple[tuple[str, str], int]]:
    """For each successful call, yield the caller's last find that offered the operation, and its rank there."""
    finds: dict[tuple[str | None, ...], deque[Record]] = defaultdict(lambda: deque(maxlen=_FINDS_LOOKED_BACK))
    # In the log's order, since the clocks of replicas may disagree on which came first.
    for record in audit.records(kind=("find", "outcome"), last=_RECORDS_READ):
        own = finds[record.agent, record.user, record.run_id]
        if record.kind == "find":
            own.appendleft(record)
        elif record.outcome == "ok" and record.operation and api in (None, record.api):
            for find in own:
                candidates = find.details.get("candidates", [])
                if record.operation in candidates and record.at - find.at <= _WITHIN:
                    yield (find.id, record.operation), candidates.index(record.operation) + 1
                    break


def _need(intent: Any, operation_id: str, revision: Revision, linker: Linker) -> str:
    """Return the need that shares most with the operation, or an empty text if that cannot be told."""
    needs = list(dict.fromkeys([intent] if isinstance(intent, str) else intent or ()))
    entry = revision.entry(operation_id)
    if len(needs) < 2 or entry is None:
        return str(needs[0]) if len(needs) == 1 else ""
    operation = entry.operation
    own = _meaning(f"{operation.id} {operation.path} {operation.summary}", linker) | set(operation.provides)
    *_, (second, _), (best, need) = sorted((len(own & _meaning(need, linker)), need) for need in needs)
    return str(need) if best > second else ""


def _meaning(text: str, linker: Linker) -> set[str]:
    return {
        *words.terms(text),
        *(mention.concept.name for mention in linker.mentions(text) if mention.concept.kind == "type"),
    }
