"""Reading a file of labelled intents, and scoring `find` on them."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from router.catalog import Revision
from router.catalog.ids import address_of
from router.discovery.finder import check_limit
from router.exact.text import NotText, decode_text
from router.model.errors import InvalidArguments, did_you_mean
from router.model.evaluation import Evaluation, Miss
from router.model.results import Selection

_SHAPE = 'Write one object a line, such as {"intent": "latest price", "relevant": [["finnhub/quote"]]}.'
_FAULTS_SHOWN = 10
_SHORT = 5


@dataclass(frozen=True, kw_only=True)
class LabelledIntent:
    line: int
    id: str | None
    intent: str | tuple[str, ...]
    needs: tuple[tuple[str, ...], ...]
    """Each need lists operation ids, any of which meets it. With no needs, nothing serves the intent."""


def evaluate(intents: Sequence[LabelledIntent], find: Callable[..., Selection], *, limit: int) -> Evaluation:
    """Run `find` on each intent, and report recall, confidence and the misses."""
    check_limit(limit)
    at_5, at_limit, doubted_served, doubted_unserved, misses, revision = [], [], [], [], [], 0
    for labelled in intents:
        selection = _ask(find, labelled, limit)
        revision = selection.revision
        found = tuple(candidate.operation.id for candidate in selection.candidates)
        doubted = not selection.confident
        missing = _unmet(labelled, selection)
        if labelled.needs:
            first = selection if limit >= _SHORT else _ask(find, labelled, _SHORT)
            at_5.append(1 - len(_unmet(labelled, first, _SHORT)) / len(labelled.needs))
            at_limit.append(1 - len(missing) / len(labelled.needs))
            doubted_served.append(doubted)
        else:
            doubted_unserved.append(doubted)
        if missing or not (labelled.needs or doubted):
            misses.append(
                Miss(
                    line=labelled.line,
                    id=labelled.id,
                    intent=labelled.intent,
                    missing=missing,
                    found=found,
                    confident=not doubted,
                )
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


def read_labelled(file: str | os.PathLike[str], revision: Revision) -> list[LabelledIntent]:
    """Read a JSON Lines file. Any bad line raises InvalidArguments, since a partial score would pass for the whole."""
    lines = _text(Path(file)).split("\n")
    reader, found, faults = _LineParser(revision), [], []
    for number, line in enumerate(lines, 1):
        if line := line.lstrip("\ufeff").strip():
            try:
                found.append(reader.read(number, line))
            except ValueError as error:
                faults.append(f"line {number}: {error}")
    if faults:
        more = [f"and {len(faults) - _FAULTS_SHOWN} more lines"] if len(faults) > _FAULTS_SHOWN else []
        message = "\n  ".join([f"{file} cannot be scored.", *faults[:_FAULTS_SHOWN], *more])
        raise InvalidArguments(message, hint=f"{_SHAPE} `router operations` lists the ids.")
    if not found:
        raise InvalidArguments(f"{file} holds no intents.", hint=_SHAPE)
    return found


def _text(file: Path) -> str:
    try:
        return decode_text(file.expanduser().read_bytes())
    except NotText:
        raise InvalidArguments(f"{file} is not UTF-8 or UTF-16 text.", hint="Save it as UTF-8.") from None
    except (OSError, ValueError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InvalidArguments(f"{file} cannot be read: {cause}.", hint="Name a JSON Lines file.") from None


class _LineParser:
    """Parses lines and checks their labels against the catalog. Its methods raise ValueError with the fault."""

    def __init__(self, revision: Revision) -> None:
        self._revision = revision
        self._addresses: dict[str, dict[str, str]] = {}

    def read(self, number: int, line: str) -> LabelledIntent:
        try:
            value = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"it is not JSON ({getattr(error, 'msg', 'too large')}).") from None
        if not isinstance(value, dict):
            raise ValueError("it is not a JSON object.")
        intent, relevant = value.get("intent"), value.get("relevant")
        phrases: list[Any] = intent if isinstance(intent, list) else [intent]
        if not phrases or not all(isinstance(phrase, str) and phrase.strip() for phrase in phrases):
            raise ValueError("`intent` must be a text, or a list of texts.")
        if not isinstance(relevant, list) or [] in relevant:
            raise ValueError("`relevant` must list needs, each with an operation; write [] if nothing serves it.")
        needs = (need if isinstance(need, list) else [need] for need in relevant)
        return LabelledIntent(
            line=number,
            id=None if value.get("id") is None else _encodable(str(value["id"])),
            intent=_encodable(intent) if isinstance(intent, str) else tuple(map(_encodable, phrases)),
            needs=tuple(tuple(map(self._operation, need)) for need in needs),
        )

    def _operation(self, label: Any) -> str:
        if isinstance(label, str):
            if entry := self._revision.entry(label):
                return entry.operation.id
            near = did_you_mean(label, self._ids_by_address(label.partition("/")[0]).values())
            raise ValueError(f"{label[:200]!r} is not in the catalog.{near}")
        if not isinstance(label, dict) or not all(isinstance(label.get(key), str) for key in ("api", "method", "path")):
            raise ValueError("a label must be an operation's id, or an object with `api`, `method` and `path`.")
        known, address = self._ids_by_address(label["api"]), f"{label['method'].upper()} {label['path']}"
        if address not in known:
            raise ValueError(f"{address!r} of {label['api']!r} is not in the catalog.{did_you_mean(address, known)}")
        return known[address]

    def _ids_by_address(self, api: str) -> dict[str, str]:
        if api not in self._revision.members:
            raise ValueError(f"the API {api[:200]!r} is not in the catalog.{did_you_mean(api, self._revision.members)}")
        if api not in self._addresses:
            self._addresses[api] = {address_of(operation): operation.id for operation in self._revision.operations(api)}
        return self._addresses[api]


def _encodable(text: str) -> str:
    """JSON can spell half of a surrogate pair, which no encoding can write."""
    return text.encode(errors="replace").decode()


def _ask(find: Callable[..., Selection], labelled: LabelledIntent, limit: int) -> Selection:
    try:
        return find(labelled.intent if isinstance(labelled.intent, str) else list(labelled.intent), limit=limit)
    except InvalidArguments as error:
        raise InvalidArguments(
            f"The intent on line {labelled.line} was refused. {error.message}", hint=error.hint
        ) from None


def _unmet(labelled: LabelledIntent, selection: Selection, most: int | None = None) -> tuple[tuple[str, ...], ...]:
    """Return the needs that no candidate meets. An operation that was folded into a candidate counts as found."""
    candidates = selection.candidates[:most]
    found = {name for candidate in candidates for name in (candidate.operation.id, *candidate.alternatives)}
    return tuple(need for need in labelled.needs if set(need).isdisjoint(found))


def _mean(values: Sequence[float]) -> float | None:
    # Rounded, so that a score which equals a floor is not a hair below it.
    return round(fmean(values), 9) if values else None
