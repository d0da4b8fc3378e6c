"""Which operations of an API give the identifiers that its other operations require."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence

from router.catalog import Listing
from router.catalog.ids import address_of
from router.config.manifest import Manifest
from router.meaning import words
from router.meaning.words import Words, words_of
from router.model.cards import CardInput, RequiredIdentifier

_IDENTIFIERS = frozenset(["id", "uuid", "guid", "ref", "reference", "identifier"])
FREE_TEXT = frozenset(["query", "q", "search", "keyword", "term", "name", "text"])
"""The names of parameters that take words to search for."""
_MOST_PRODUCERS = 3
_MOST_COMPARED = 40


def needs_of(listings: Sequence[Listing], manifest: Manifest) -> list[tuple[RequiredIdentifier, ...]]:
    """Return each operation's required identifiers with their producers.

    They are those that plans use: the manifest's `needs`, and OpenAPI links. Without `infer`, the other arguments are
    matched by name.
    """
    linked: dict[tuple[str, str], list[str]] = defaultdict(list)
    for listing in listings:
        for feed in listing.card.feeds:
            linked[f"{listing.operation.api}/{feed.operation}", feed.argument].append(listing.operation.id)
    # A later version may keep an operation's old id, while `needs` has the name that the spec gives it now.
    ids = {f"{listing.operation.api}/{listing.card.spec_id}": listing.operation.id for listing in listings}
    ids |= {listing.operation.id: listing.operation.id for listing in listings}
    if manifest.infer:
        return [tuple(_stated_needs(listing, linked, ids, manifest)) for listing in listings]
    offers = _Offers(listings)
    return [
        (*_stated_needs(listing, linked, ids, manifest), *_named_needs(listing, linked, offers)) for listing in listings
    ]


def evidence_for(argument: str, listing: Listing, manifest: Manifest) -> str:
    """Say whether an entry of `needs` was `inferred` or `declared`."""
    inferred = manifest.evidence.get(address_of(listing.operation), {})
    return "inferred" if f"needs.{argument}" in inferred else "declared"


def is_lookup(listing: Listing) -> bool:
    """Return whether the operation searches by free text. A chain begins there, since a person can supply that."""
    return any(parameter.required and words.singular(parameter.name) in FREE_TEXT for parameter in listing.card.inputs)


def _stated_needs(
    listing: Listing, linked: dict[tuple[str, str], list[str]], ids: dict[str, str], manifest: Manifest
) -> Iterator[RequiredIdentifier]:
    for argument, dependencies in listing.config.needs.items():
        names = (
            need.source if "/" in need.source else f"{listing.operation.api}/{need.source}" for need in dependencies
        )
        if producers := tuple(dict.fromkeys(ids[name] for name in names if name in ids)):
            evidence = evidence_for(argument, listing, manifest)
            yield RequiredIdentifier(argument=argument, producers=producers, evidence=evidence)
    for parameter in listing.card.inputs:
        by_link = linked.get((listing.operation.id, parameter.name))
        if by_link and parameter.name not in listing.config.needs:
            producers = tuple(by_link[:_MOST_PRODUCERS])
            yield RequiredIdentifier(argument=parameter.name, producers=producers, evidence="link")


def _named_needs(
    listing: Listing, linked: dict[tuple[str, str], list[str]], offers: "_Offers"
) -> Iterator[RequiredIdentifier]:
    for parameter in listing.card.inputs:
        if parameter.name in listing.config.needs or linked.get((listing.operation.id, parameter.name)):
            continue
        if parameter.required and (noun := _noun(parameter, listing.operation.path)):
            others = tuple(name for name in offers.of(noun) if name != listing.operation.id)
            if others:
                yield RequiredIdentifier(argument=parameter.name, producers=others, evidence="inferred")


def _noun(parameter: CardInput, path: str) -> Words:
    """Return what an identifier identifies: `movie` for `movie_id`, or for the `id` of `/movies/{id}`."""
    name = words_of(parameter.name)
    if not name or name[-1] not in _IDENTIFIERS:
        return ()
    if len(name) > 1 or not parameter.in_path:
        return name[:-1]
    return words_of(path.partition(f"/{{{parameter.name}}}")[0].rpartition("/")[2])


class _Offers:
    """The reading operations, by the things whose identifiers their replies hold."""

    def __init__(self, listings: Sequence[Listing]) -> None:
        self._by_noun: dict[Words, list[tuple[float, str]]] = defaultdict(list)
        for listing in listings:
            if listing.operation.effect == "read" and not listing.operation.deprecated:
                for noun, strength in _offered(listing).items():
                    self._by_noun[noun].append((strength, listing.operation.id))
        self._best: dict[Words, list[str]] = {}

    def of(self, noun: Words) -> list[str]:
        """Return the best producers of a noun's identifier. Whatever gives `airportId` serves `originAirportId`."""
        known = next((noun[start:] for start in range(len(noun)) if noun[start:] in self._by_noun), None)
        if known is None:
            return []
        if known not in self._best:
            best = heapq.nlargest(_MOST_PRODUCERS, self._by_noun[known], key=lambda offer: offer[0])
            self._best[known] = [name for strength, name in best if strength >= best[0][0] - 0.5]
        return self._best[known]


def _offered(listing: Listing) -> dict[Words, float]:
    card, path = listing.card, listing.operation.path
    wanted = [noun for parameter in card.inputs if parameter.required and (noun := _noun(parameter, path))]
    fields = [
        words_of(field)
        for field in card.reply_fields[:_MOST_COMPARED]
        if field[-2:].lower() in ("id", "ef", "ce", "er")
    ]
    identifiers = [name[:-1] for name in fields if name and name[-1] in _IDENTIFIERS]
    last = words_of(path.partition("#")[0].rstrip("/").rpartition("/")[2].partition("{")[0])
    offered = {noun: 1.0 for noun in identifiers if noun}
    for start in range(len(last)):
        if identifiers and (() in identifiers or last[start:] in offered):
            offered[last[start:]] = 2.0
    return {
        noun: strength + is_lookup(listing) - len(wanted)
        for noun, strength in offered.items()
        if not any(needed[-len(noun) :] == noun for needed in wanted)
    }
