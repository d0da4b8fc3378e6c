"""Which texts make up an operation's vectors.

A vector is a weighted sum of embeddings, so one comparison weighs the operation's own words, its concepts
in plain language, what it returns, and its API. Parameters are left out: their text blurs an embedding.
"""

import re
from collections.abc import Iterator

from router.catalog import Listing, Version
from router.meaning import words
from router.meaning.inference import ApiReading
from router.model.vocabulary import Vocabulary
from router.search.embedding import Passage

Recipe = dict[str, float]
"""Texts, each a `Passage`, and their weights."""

CONCEPTS, REPLY, API = 0.2, 0.3, 0.1
_VERSION = re.compile(r"v\d\w*|api|\{.*")


def recipes(api: ApiReading, vocabulary: Vocabulary) -> Iterator[tuple[int, Recipe]]:
    """By the operation's key: one for the operation, and one for each gloss and example."""
    about_api = Passage(api_text(api.version))
    for reading in api.operations:
        listing = reading.listing
        own = _own_text(listing)
        strongest = dict.fromkeys(reading.profile.declared.delivers, 1.0) or dict(list(reading.weights.items())[:3])
        total = sum(weight**2 for weight in strongest.values())
        parts = [(own, 1.0), (_reply_text(listing) or own, REPLY)]
        parts += [
            (", ".join(vocabulary.concepts[name].labels[:12]), CONCEPTS * weight**2 / total)
            for name, weight in strongest.items()
        ] or [(own, CONCEPTS)]
        recipe: Recipe = {about_api: API}
        for text, weight in parts:
            recipe[Passage(text)] = recipe.get(text, 0) + weight / (1 + REPLY + CONCEPTS)
        yield listing.key, recipe
        for text in (*listing.notes.glosses, *listing.notes.examples):
            yield listing.key, {about_api: API, Passage(text): 1.0}


def api_text(version: Version) -> str:
    """Part of every recipe of the API."""
    return f"{version.title or version.api}. {version.description[:200]}"


def _own_text(listing: Listing) -> str:
    operation, description = listing.operation, listing.card.description[:300]
    repeated = description.startswith(operation.summary)
    name = " ".join(words.split(listing.card.spec_id)) if repeated else ""
    segments = [segment for segment in operation.path.split("/") if not _VERSION.fullmatch(segment)]
    parts = [name or " ".join(words.split(" ".join(segments))), "" if repeated else operation.summary, description]
    return ". ".join(filter(None, dict.fromkeys(parts))) or operation.method


def _reply_text(listing: Listing) -> str | None:
    fields = listing.card.reply_fields[:20]
    return f"Returns {', '.join(' '.join(words.split(name)).lower() for name in fields)}" if len(fields) > 2 else None
