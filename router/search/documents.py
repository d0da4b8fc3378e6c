"""What the index holds for each operation."""

from collections.abc import Iterator
from dataclasses import dataclass

import msgspec
import tantivy

from router.meaning import words
from router.meaning.inference import ApiReading
from router.model import exactjson
from router.model.cards import Profile

FORMAT = 1
"""Raise this when the same catalog would be indexed differently."""

WORD_FIELDS = ("title", "path", "text", "fields", "api")


@dataclass(frozen=True, kw_only=True, slots=True)
class Stored:
    """What a hit brings with it, so that a search needs no SQL."""

    profile: Profile
    types: dict[str, float]
    """The data types that its words name, strongest first."""
    stems: str


_STORED = msgspec.json.Decoder(Stored)


def schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    # Text arrives already split and stemmed, by the code that also reads intents.
    for name in (*WORD_FIELDS, "concepts"):
        builder.add_text_field(name, tokenizer_name="whitespace", index_option="freq")
    builder.add_text_field("facet", tokenizer_name="raw", index_option="basic")
    builder.add_unsigned_field("key", indexed=True, fast=True)
    builder.add_bytes_field("stored", stored=True)
    return builder.build()


def facet(kind: str, name: str) -> str:
    return f"{kind}:{name}"


def documents(api: ApiReading) -> Iterator[tantivy.Document]:
    api_terms = list(dict.fromkeys(words.terms(f"{api.version.api} {api.version.title}")))
    for reading in api.operations:
        operation, card, profile = reading.listing.operation, reading.listing.card, reading.profile
        names = [*card.reply_names, *card.reply_fields, *card.body_fields, *(one.name for one in card.inputs)]
        fields = {
            "title": words.terms(" ".join([operation.summary, card.spec_id, *card.tags])),
            "path": words.terms(operation.path),
            "text": words.terms(card.description),
            "fields": list(dict.fromkeys(words.terms(" ".join(names)))),
            "api": api_terms,
        }
        types = dict.fromkeys(profile.declared.delivers, 3.0)
        types |= {name: weight for name, weight in reading.weights.items() if name not in types}
        document = tantivy.Document()
        for name, terms in fields.items():
            document.add_text(name, " ".join(terms))
        document.add_text("concepts", " ".join(f"{name} " * round(weight * 2 + 0.5) for name, weight in types.items()))
        for value in _facets(profile):
            document.add_text("facet", value)
        document.add_unsigned("key", reading.listing.key)
        stems = " ".join(dict.fromkeys(term for terms in fields.values() for term in terms))
        document.add_bytes("stored", exactjson.dumps(Stored(profile=profile, types=types, stems=stems)))
        yield document


def stored(document: tantivy.Document) -> Stored:
    return _STORED.decode(document["stored"][0])


def _facets(profile: Profile) -> Iterator[str]:
    yield facet("api", profile.operation.api)
    for tags in (profile.declared, profile.inferred):
        if tags.domain:
            yield facet("domain", tags.domain)
        yield from (facet("delivers", name) for name in tags.delivers)
        yield from (facet("supports", name) for name in tags.supports)
