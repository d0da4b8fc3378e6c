"""Reads an operation's path as the collection that it acts on, whether it is written as REST or as RPC."""

import re
from dataclasses import dataclass
from functools import lru_cache

from router.meaning.words import Words, words_of

Collection = tuple[Words, ...]
"""The words of each segment of a path. A placeholder has none."""

_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_SEPARATORS = re.compile(r"[/:.()](?![^{]*\})")
_VERSION = re.compile(r"v?\d+(?:[a-z]+\d*)?|json|xml|\{format\}", re.IGNORECASE)
LISTING_VERBS = frozenset(["list", "search", "query", "find", "all", "get", "describe", "lookup", "retrieve", "fetch"])
CREATING_VERBS = frozenset(["create", "add", "new", "register", "initiate"])
_VERBS = LISTING_VERBS | CREATING_VERBS | {"update", "delete", "remove", "cancel"}


@dataclass(frozen=True)
class ResourcePath:
    """What a path says about the things that its operation acts on."""

    collection: Collection
    """The whole path without its verb, so that `/orders`, `/order/list` and `/listOrders` give the same."""
    verb: str
    by: Words
    """The key that the path looks a thing up by, such as `name` in `/watchlists/by-name`."""
    placeholders: dict[str, Collection]
    """For each placeholder, the collection that stands before it."""


def read_path(path: str) -> ResourcePath:
    path, _, fragment = path.partition("#")
    # Specs of RPC services tell operations on one path apart by a fragment, such as `#Action=ListQueues`.
    action = re.split(r"[=.]", fragment)[-1] if "=" in fragment else ""
    segments: list[Words] = []
    placeholders: dict[str, Collection] = {}
    verb = ""
    by: Words = ()
    for text in [*_SEPARATORS.split(path.partition("?")[0]), action]:
        if names := [name for name in _PLACEHOLDER.findall(text) if name != "format"]:
            placeholders |= dict.fromkeys(names, tuple(segments))
            segments.append(())
            verb = ""
        elif text and not _PLACEHOLDER.search(text):
            own_verb, noun, own_by = _read_segment(text)
            verb = own_verb or ("" if noun else verb)
            by = own_by or by
            if noun:
                segments.append(noun)
    return ResourcePath(tuple(segments), verb, by, placeholders)


def noun_of(collection: Collection) -> Words:
    """Return what a collection holds, or nothing if its path ends in a placeholder or a version."""
    return collection[-1] if collection and not _VERSION.fullmatch("".join(collection[-1])) else ()


@lru_cache(maxsize=20_000)
def _read_segment(text: str) -> tuple[str, Words, Words]:
    """Split `findOrdersByName` into its verb, its noun and its key."""
    if text.lower() in ("json", "xml"):
        return "", (), ()
    noun, verb = words_of(text), ""
    by: Words = ()
    if "by" in noun:
        noun, by = noun[: noun.index("by")], noun[noun.index("by") + 1 :]
    # `lists` and `queries` are things, although their singulars are verbs.
    if noun and noun[0] in _VERBS and (len(noun) > 1 or by or text.lower() == noun[0]):
        verb, noun = noun[0], noun[1:]
    return verb, noun, by
