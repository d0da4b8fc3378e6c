"""Finds APIs that repeat one another, by comparing their operations."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from router.catalog.versions import Listing
from router.meaning import words
from router.model.estate import DuplicateApis

_VERSION = re.compile(r"v?[0-9]+([.][0-9]+)*|api", re.IGNORECASE)
_SHARE_OF_OPERATIONS = 0.6
_SHARE_OF_FIELDS = 0.5
_DISTINCTIVE_FIELDS = 5
_COMMONPLACE = 200
"""A path or shape that more APIs than this have, such as `GET /health`, says nothing about any two of them."""


@dataclass(frozen=True, slots=True)
class Outline:
    """What is compared of one operation."""

    id: str = field(compare=False)
    method: str
    path: tuple[str, ...]
    summary: frozenset[str]
    fields: frozenset[str]

    @classmethod
    def of(cls, listing: Listing) -> "Outline":
        operation, card = listing.operation, listing.card
        segments = [part for part in operation.path.split("/") if part and not _VERSION.fullmatch(part)]
        return cls(
            id=operation.id,
            method=operation.method,
            path=tuple("{}" if part.startswith("{") else _plain(part) for part in segments),
            summary=frozenset(words.terms(operation.summary)),
            fields=frozenset(map(_plain, (*card.body_fields, *card.reply_fields))),
        )

    def match_keys(self) -> Iterator[Hashable]:
        """Yield what a match must share: the address, or else the summary with the fields, for one that has moved."""
        yield self.method, self.path
        if self.summary and len(self.fields) >= _DISTINCTIVE_FIELDS:
            yield self.method, self.summary, self.fields

    def resembles(self, other: "Outline") -> bool:
        """Many unrelated APIs have `GET /accounts`, so the fields must agree too, or without any, the summaries."""
        if not (self.fields and other.fields):
            return self.summary == other.summary
        return len(self.fields & other.fields) >= _SHARE_OF_FIELDS * max(len(self.fields), len(other.fields))


def duplicates(outlines: Mapping[str, Sequence[Outline]]) -> list[DuplicateApis]:
    """Pair the APIs that overlap. An exact copy is paired only with the first of its kind, to keep the list short."""
    first_with: dict[frozenset[Outline], str] = {}
    holders: dict[Hashable, dict[str, list[Outline]]] = defaultdict(dict)
    found = []
    # The largest come first, so that each API is compared with those that could contain it.
    for api in sorted(filter(outlines.__getitem__, outlines), key=lambda api: (-len(outlines[api]), api)):
        own = outlines[api]
        if (original := first_with.setdefault(frozenset(own), api)) != api:
            twins = {outline: outline.id for outline in outlines[original]}
            matches = {original: {outline.id: twins[outline] for outline in own}}
        else:
            matches = _matches(own, holders)
            for outline in own:
                for key in outline.match_keys():
                    holders[key].setdefault(api, []).append(outline)
        found += [
            DuplicateApis(
                api=api,
                other=other,
                shared=len(pairs),
                operations=len(own),
                other_operations=len(outlines[other]),
                example=min(pairs.items()),
            )
            for other, pairs in matches.items()
            if len(pairs) >= _SHARE_OF_OPERATIONS * len(own)
        ]
    return sorted(found, key=lambda pair: (-pair.shared / pair.operations, pair.api, pair.other))


def _matches(
    own: Sequence[Outline], holders: Mapping[Hashable, Mapping[str, Sequence[Outline]]]
) -> dict[str, dict[str, str]]:
    """Return, for each other API, the id of its match for each of these operations that has one."""
    matches: dict[str, dict[str, str]] = defaultdict(dict)
    for outline in own:
        for key in outline.match_keys():
            if len(apis := holders.get(key, {})) > _COMMONPLACE:
                continue
            for api, candidates in apis.items():
                if match := next(filter(outline.resembles, candidates), None):
                    matches[api].setdefault(outline.id, match.id)
    return matches


def _plain(name: str) -> str:
    return name.replace("-", "").replace("_", "").casefold()
