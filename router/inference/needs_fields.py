"""Recognises identifiers by name, and finds the field of a reply that holds one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from router.inference.fields import Field
from router.meaning.words import Words, words_of
from router.openapi.shapes import Shape

IDS = ("id", "uuid", "guid", "uid", "identifier", "sid", "gid", "arn")
"""The last words of names that are identifiers wherever they stand."""
KEYS = (*IDS, "reference", "ref", "number", "code", "key", "token", "slug", "name")
"""The last words of names that may identify a thing."""
_BARE_IDS = frozenset([*IDS, "Id", "ID", "_id"])
_ENVELOPE_WORDS = """data item result value content embedded record response payload body list object element entry
    resource node edge row hit entity collection page member"""
_ENVELOPES = frozenset(_ENVELOPE_WORDS.split())
_NOT_RECORDS = frozenset(["link", "meta", "metadata", "error", "warning", "pagination", "paging", "included", "header"])
_SAYS_KEY = re.compile(r"\b(id|identifier|name|slug|code|key|number)\b", re.IGNORECASE)
_SAYS_ID = re.compile(r"(the |an? )?(unique )?(id|identifier)s? (of|for) ", re.IGNORECASE)
_DEEPEST = 4
_MOST_OBJECTS = 40


@dataclass(frozen=True)
class Identifier:
    """A name such as `accountId`, read as the thing that it identifies and the kind of key."""

    thing: Words
    """Empty for a bare `id`."""
    key: str
    """Empty for a name such as `customer` or `symbol`, which does not say."""

    @property
    def words(self) -> Words:
        return (*self.thing, self.key) if self.key else self.thing


@lru_cache(maxsize=50_000)
def identifier_in(name: str) -> Identifier:
    """Read a name. Of alternatives, as in `symbol_or_asset_id`, the one that is an id is read."""
    words = words_of(name)
    if "or" in words[1:-1]:
        first, second = words[: words.index("or")], words[words.index("or") + 1 :]
        words = first if first[-1] in IDS else second
    if words and words[-1] in KEYS:
        return Identifier(words[:-1], words[-1])
    if len(words) > 1 and words[0] == "id":
        return Identifier(words[1:], "id")
    return Identifier(words, "")


def identifier_of(field: Field) -> Identifier:
    """Read a field's name, or its description where that says "The id of the customer" of a plain `customer`."""
    named = identifier_in(field.name)
    if not named.key and "string" in field.types and _SAYS_ID.match(field.description):
        return Identifier(named.thing, "id")
    return named


def may_identify(shape: Shape) -> bool:
    """Say whether a value is free text or a whole number, and not a date or one of a fixed few."""
    if shape.properties or shape.choices or shape.keywords.get("format") in ("date", "date-time"):
        return False
    return not shape.types or not {"string", "integer", "number"}.isdisjoint(shape.types)


def names_same_thing(thing: Words, noun: Words) -> bool:
    """Say whether a name could stand for a collection's noun, as `basket` or `org` do in their paths."""
    if not thing or not noun:
        return False
    short, long = sorted(("".join(thing), "".join(noun)), key=len)
    return thing[-1] == noun[-1] or long.endswith(short) or (len(short) > 2 and long.startswith(short))


def own_key(reply: Field, noun: Words, wanted: Identifier, shape: Shape, description: str) -> Field | None:
    """Return the field that identifies each thing in a reply that lists or creates a collection's things."""
    names = _names_of_key(noun, wanted, description)
    spelled = "".join(wanted.words)
    found = []
    for holder, is_record in _objects(reply, noun):
        for field in holder.children.values():
            name = "".join(field.words)
            # A name such as `transactionId` says what it identifies, wherever it stands. A bare `id` does not.
            fits = name in names if is_record else bool(wanted.thing and wanted.key) and name == spelled
            if not fits or _is_address(field):
                continue
            if may_identify(field.shape) and _types_agree(field.shape, shape, strictly=not wanted.key):
                found.append(((not is_record, "[]" not in field.path, names.index(name), field.depth), field))
        if found and not is_record:
            break
    return min(found, key=lambda pair: pair[0])[1] if found else None


def mentions(reply: Field, noun: Words) -> Iterator[tuple[Identifier, Field]]:
    """Yield the fields near the top of a reply that say what they identify, as `ownerId` and `owner.id` do."""
    for holder, is_record in _objects(reply, noun):
        if not is_record and holder.is_list:
            continue
        for field in holder.children.values():
            named = identifier_of(field)
            thing = named.thing or (() if is_record else holder.words)
            if thing and named.key and may_identify(field.shape):
                yield Identifier(thing, named.key), field


def _names_of_key(noun: Words, wanted: Identifier, description: str) -> list[str]:
    """List the names, best first and without separators, that a thing's own key may have."""
    names = ["".join(wanted.words)]
    if not noun or (wanted.thing and not names_same_thing(wanted.thing, noun)):
        return names
    key = wanted.key or _says_key(description) or "id"
    if not wanted.key:
        names.append("".join(wanted.thing) + key)
    if wanted.thing[: len(noun)] == noun:
        names.append("".join(wanted.words[len(noun) :]))
    names += [key, *("".join(noun[start:]) + key for start in range(len(noun)))]
    if key in IDS:
        names += ["resourceid", "id", "uuid", "guid", "uid", "identifier"]
    return names


def _says_key(description: str) -> str:
    found = _SAYS_KEY.search(description[:60])
    return found[1].lower().replace("identifier", "id") if found else ""


def _is_address(field: Field) -> bool:
    """Some APIs give a thing's whole URL or path as its `id`, which no placeholder takes."""
    return field.shape.keywords.get("format") in ("uri", "url") or "fully qualified" in field.description[:40].lower()


def _types_agree(given: Shape, wanted: Shape, *, strictly: bool) -> bool:
    """A whole number can be written as text, but text is no number."""
    if not given.types or not wanted.types or ("string" in given.types) == ("string" in wanted.types):
        return True
    return "string" in wanted.types and not strictly


def _objects(reply: Field, noun: Words) -> Iterator[tuple[Field, bool]]:
    """Yield a reply's objects, and whether each is the collection's own thing or an envelope. Those come first."""
    records = [reply]
    others: list[Field] = []
    for holder in records:
        yield holder, True
        for child in _inner(holder):
            (records if _is_record(child, noun) else others).append(child)
        del records[_MOST_OBJECTS:]
    for holder in others[:_MOST_OBJECTS]:
        yield holder, False


def _inner(holder: Field) -> Iterator[Field]:
    if holder.depth < _DEEPEST:
        for child in holder.children.values():
            if (child.shape.properties or child.shape.alternatives) and "".join(child.words) not in _NOT_RECORDS:
                yield child


def _is_record(field: Field | None, noun: Words) -> bool:
    if field is None or field.parent is None:
        return True
    siblings = field.parent.children
    # What stands inside a thing that has an id of its own, such as an order's `items`, is another thing.
    if not _BARE_IDS.isdisjoint(siblings):
        return field.depth == 1 and not field.parent.is_list and field.words in (noun, ("data",), ("result",))
    words = tuple(word for word in field.words if word not in _ENVELOPES)
    if not words or field.words == noun or (noun and words[-1] == noun[-1]) or "".join(words) == "".join(noun):
        return True
    return field.is_list and not field.parent.is_list and sum(1 for _ in _inner(field.parent)) == 1
