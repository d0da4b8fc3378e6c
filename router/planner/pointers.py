"""From the JMESPath of a plan's edges to the JSON pointers of Arazzo."""

import json
import re
from types import EllipsisType

from router.openapi.refs import escape_token

Keys = list[str | EllipsisType]
EACH = ...
"""Stands in a path for every item of a list."""
_PART = re.compile(r'\s*(?:(?P<name>[A-Za-z_]\w*)|(?P<quoted>"(?:[^"\\]|\\.)*")|\[(?P<index>\d+|[*:]?)\]|[.|@])\s*')


def keys_of(path: str) -> Keys | None:
    """Return the names and indexes that a path follows, or None if it filters or computes."""
    if "||" in path or _PART.sub("", path):
        return None
    keys: Keys = []
    for part in _PART.finditer(path):
        if part["index"] is not None:
            keys.append(part["index"] if part["index"].isdigit() else EACH)
        elif part["name"] or part["quoted"]:
            keys.append(part["name"] or json.loads(part["quoted"]))
    return keys


def pointer(keys: Keys, item: int) -> str:
    """Return `#` and the pointer that takes this item of a list, or nothing for the whole document."""
    tokens = (escape_token(key) if isinstance(key, str) else str(item) for key in keys)
    return "#/" + "/".join(tokens) if keys else ""
