"""What the index holds for each operation."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain

import msgspec
import tantivy

from router.exact import exactjson
from router.meaning import words
from router.meaning.linker import Linker
from router.meaning.producers import is_lookup
from router.meaning.tagging import TaggedApi, TaggedOperation, actions_of
from router.model.cards import OperationProfile, RequiredIdentifier
from router.model.results import Operation

FORMAT = 4
"""Raise this when the same catalog would be indexed differently."""

# Each field's weight, and its usual length in words. Fixed lengths keep one API's update from touching others.
_FIELDS = {
    "title": (1.0, 8),
    "path": (0.7, 4),
    "text": (0.6, 20),
    "notes": (1.0, 20),
    "reply": (0.35, 25),
    "inputs": (0.3, 12),
    "api": (0.3, 4),
}
_PROSE = ("title", "path", "text", "notes")
_DECLARED_WEIGHT = 3.0
_NOTED_WEIGHT = 1.5
_LONGEST_TITLE = 70
# Other numbers tell operations apart: an MT103 is not an MT202.
_VERSION = re.compile(r"\bv\d[\da-z.]*|(?<=/)(?:alpha|beta|\d(?:\.\d+)*|\d{4}-\d\d-\d\d)(?=/)", re.IGNORECASE)


class IndexedOperation(msgspec.Struct, array_like=True, frozen=True, kw_only=True, gc=False):
    """An operation as the index stores it. A search hit carries all that ranking needs, so ranking reads no SQL."""

    key: int
    id: str
    terms: dict[str, float]
    """BM25F's weight for each stem, before its rarity."""
    title: tuple[str, ...]
    """The stems of its summary, or of its name if the summary is missing or long."""
    types: dict[str, float]
    """The data types that it is about, strongest first."""
    supports: tuple[str, ...]
    """The input types that it takes."""
    actions: tuple[str, ...]
    reads: bool | None
    """Whether it only reads. It is None if no operation of its API does, since the method then says nothing."""
    lookup: float
    """How far it serves to turn a name into an identifier that others require."""
    needs: tuple[RequiredIdentifier, ...]
    provider: str
    """The stem of the first word of its API's name."""
    contexts: tuple[str, ...]
    family: str
    """A key that equivalent providers and near-duplicates share, so that the shortlist shows one of them."""
    preference: tuple[float, float]
    """Its cost and its latency. The lowest leads a family."""
    raw_profile: msgspec.Raw
    uses: tuple[str, ...] = ()
    """For a workflow, the ids of what it calls."""

    @property
    def profile(self) -> OperationProfile:
        return _PROFILE.decode(self.raw_profile)


_STORED = msgspec.json.Decoder(IndexedOperation)
_PROFILE = msgspec.json.Decoder(OperationProfile)


def schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    # Text arrives already split and stemmed, by the code that also reads intents.
    for name in ("prose", "names", "types"):
        builder.add_text_field(name, tokenizer_name="whitespace", index_option="freq")
    builder.add_text_field("facet", tokenizer_name="raw", index_option="basic")
    builder.add_unsigned_field("key", indexed=True, fast=True)
    builder.add_bytes_field("stored", stored=True)
    return builder.build()


def facet(kind: str, name: str) -> str:
    return f"{kind}:{name}"


def stored(document: tantivy.Document) -> IndexedOperation:
    return _STORED.decode(document["stored"][0])


def documents(api: TaggedApi, linker: Linker) -> Iterator[tantivy.Document]:
    """Yield the index's document for each operation of an API."""
    version = api.version
    api_terms = list(dict.fromkeys(words.terms(f"{version.api} {version.title}")))
    provider = next(iter(words.terms(version.api)), "")
    service = [name for name in words.terms(version.api) if not name.isdigit() and name not in ("v", "alpha", "beta")]
    effects = {tagged.listing.operation.effect for tagged in api.operations}
    fed: dict[str, int] = defaultdict(int)
    for name in (name for tagged in api.operations for need in tagged.needs for name in need.producers):
        fed[name] += 1
    for tagged in api.operations:
        listing, fields = tagged.listing, _fields(tagged) | {"api": api_terms}
        operation, cost = listing.operation, listing.config.cost_per_request
        types = dict.fromkeys(tagged.profile.declared.delivers, _DECLARED_WEIGHT)
        for name, weight in [*((name, _NOTED_WEIGHT) for name in listing.notes.concepts), *tagged.weights.items()]:
            types[name] = round(max(weight, types.get(name, 0)), 2)
        indexed = IndexedOperation(
            key=listing.key,
            id=operation.id,
            terms=_weighed(fields),
            title=_title(operation),
            types=types,
            supports=tagged.profile.declared.supports + tagged.profile.inferred.supports,
            actions=actions_of(listing, linker),
            reads=operation.effect == "read" if "read" in effects else None,
            lookup=round(fed[operation.id] / (fed[operation.id] + 2), 2) if is_lookup(listing) else 0,
            needs=tagged.needs,
            provider=provider,
            contexts=api.contexts,
            family=_family(operation, service),
            preference=(cost.micros if cost else 1e18, listing.config.typical_latency_ms or 1e9),
            raw_profile=msgspec.Raw(exactjson.dumps(tagged.profile)),
            uses=listing.card.uses or (),
        )
        yield _document(indexed, fields, tagged.profile)


def _fields(tagged: TaggedOperation) -> dict[str, list[str]]:
    operation, card, notes = tagged.listing.operation, tagged.listing.card, tagged.listing.notes
    inputs = [*card.body_fields[:20], *(parameter.name for parameter in card.inputs)]
    return {
        "title": words.terms(" ".join([operation.summary, card.spec_id, *card.tags])),
        "path": words.terms(operation.path),
        "text": words.terms(card.description),
        "notes": words.terms(" ".join([*notes.glosses, *notes.examples])),
        "reply": words.name_terms([*card.reply_names, *card.reply_fields]),
        "inputs": words.name_terms(inputs),
    }


def _title(operation: Operation) -> tuple[str, ...]:
    title = operation.summary if 0 < len(operation.summary) < _LONGEST_TITLE else operation.id.partition("/")[2]
    return tuple(dict.fromkeys(words.terms(title)))


def _weighed(fields: dict[str, list[str]]) -> dict[str, float]:
    """Return the BM25F weight of each stem over all the fields."""
    counts: dict[str, float] = {}
    so_far = counts.get
    for name, terms in fields.items():
        weight, usual = _FIELDS[name]
        per_term = weight / (0.4 + 0.6 * len(terms) / usual)
        for term in terms:
            counts[term] = so_far(term, 0) + per_term
    return dict(zip(counts, map(_saturated, counts.values()), strict=True))


@lru_cache(maxsize=50_000)
def _saturated(count: float) -> float:
    """Apply BM25's saturation. It is cached, since rounding to decimals is slow and the same counts recur."""
    return round(count * 2.2 / (count + 1.2), 2)


def _family(operation: Operation, service: list[str]) -> str:
    """Return a key shared by providers of the same capabilities, or by one operation under two version numbers."""
    if operation.provides:
        return " ".join(sorted(operation.provides))
    path, summary = (words.terms(_VERSION.sub(" ", text)) for text in (operation.path, operation.summary))
    return " ".join([*service, operation.method, *path, "|", *summary])


def _document(indexed: IndexedOperation, fields: dict[str, list[str]], profile: OperationProfile) -> tantivy.Document:
    prose = list(chain.from_iterable(map(fields.__getitem__, _PROSE)))
    document = tantivy.Document()
    document.add_text("prose", " ".join(prose))
    document.add_text("names", " ".join(indexed.terms.keys() - prose))
    document.add_text("types", "".join(f"{name} " * round(weight * 2 + 0.5) for name, weight in indexed.types.items()))
    document.add_text("facet", facet("api", profile.operation.api))
    document.add_text("facet", facet("id", indexed.id))
    if indexed.lookup:
        document.add_text("facet", facet("lookup", profile.operation.api))
    for tags in (profile.declared, profile.inferred):
        for kind, names in (("domain", [tags.domain]), ("delivers", tags.delivers), ("supports", tags.supports)):
            for name in filter(None, names):
                document.add_text("facet", facet(kind, name))
    document.add_unsigned("key", indexed.key)
    document.add_bytes("stored", msgspec.json.encode(indexed))
    return document
