"""Reading the ids of the customers that a call is about, from where its manifest says they are."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from router.audit.customers import ids_in
from router.catalog import Entry
from router.exact import paths
from router.exact.exactjson import storable
from router.gateway.facts import as_sent
from router.gateway.replies import structured


def in_request(entry: Entry, arguments: Mapping[str, Any], bound: Mapping[str, Any]) -> list[str]:
    places = entry.config.customer
    return _ids(places.arguments, as_sent(entry, arguments, bound)) if places and places.arguments else []


def in_refused_request(entry: Entry, arguments: Any) -> list[str]:
    """Read arguments that may never have been validated."""
    if entry.config.customer is None or not isinstance(arguments, Mapping):
        return []
    readable = {name: value for name, value in arguments.items() if isinstance(name, str) and storable(value)}
    return in_request(entry, readable, {})


def in_reply(entry: Entry, data: Any) -> list[str]:
    places = entry.config.customer
    return _ids(places.reply, structured(data)) if places and places.reply else []


def _ids(expressions: Iterable[str], data: Any) -> list[str]:
    found = []
    for expression in expressions:
        # An error's body or a refused request may have any shape.
        with suppress(ValueError):
            found.append(paths.search(expression, data))
    return ids_in(found)
