"""Finds the secrets of a Postman collection, so that they can be kept out of the little that is copied from it.

No example value is copied, which is the first defence. This is the second, for names, descriptions and URLs.
"""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

VARIABLE = re.compile(r"{{\s*([^{}]+?)\s*}}")
REMOVED = "(removed)"

_WORDS = r"key|token|secret|pass(?:word|wd|phrase|code)?|pwd|signature|auth(?:orization)?|credentials?|cookie|session"
_SECRET_NAME = re.compile(rf"(?:{_WORDS})(?:[-_]?id)?$", re.IGNORECASE)
_PLACEHOLDER = re.compile(rf"<.*>|string|true|false|null|bearer|basic|(?:api|access|client)?[-_]?(?:{_WORDS})", re.I)
_ASSIGNED = re.compile(rf"""((?:{_WORDS})["'`*]{{0,3}} ?[:=][ "'`*]{{0,4}}(?:Bearer |Basic )?)([^\s"'`&,;]+)""", re.I)
_IN_CONTEXT = re.compile(r"(?<=://)[^/\s@]+(?=@)|(?<=Bearer |.Basic )(?=[\w.+/=~-]*[\d=_])[\w.+/=~-]{8,}")
_LONG_TOKEN = re.compile(r"[A-Za-z0-9_+=-]{20,}")
_AUTH_TYPES = ("apikey", "basic", "bearer", "digest", "hawk", "ntlm", "oauth1", "oauth2", "awsv4", "edgegrid", "jwt")


def looks_random(text: str) -> bool:
    """Tell whether a text holds a long run that mixes letters and digits as a key does, and a name does not."""
    return any(len(re.findall(r"\d+", run)) >= 3 or re.search(r"\d{8}", run) for run in _LONG_TOKEN.findall(text))


def attributes(auth: dict[str, Any]) -> dict[str, Any]:
    """Return the settings of an `auth`, which version 2.0 writes as a mapping and 2.1 as a list."""
    given = auth.get(str(auth.get("type")))
    if isinstance(given, list):
        return {str(entry.get("key")): entry.get("value") for entry in given if isinstance(entry, dict)}
    return given if isinstance(given, dict) else {}


class Secrets:
    """The values that a collection uses as secrets, anywhere in it."""

    def __init__(self, collection: dict[str, Any]) -> None:
        self.variables: set[str] = set()
        """The variables that hold one."""
        nodes = list(_nodes(collection))
        found = [text for node in nodes for text in _secrets_in(node) if isinstance(text, str)]
        values: dict[str, list[str]] = {}
        for node in nodes:
            if isinstance(node, dict) and isinstance(node.get("value"), str):
                values.setdefault(str(node.get("key") or node.get("id")), []).append(node["value"])
        known: set[str] = set()
        while found:
            text = found.pop()
            for name in set(VARIABLE.findall(text)) - self.variables:
                self.variables.add(name)
                found += values.get(name, [])
            literal = re.sub(r"(?i)^(bearer|basic|token) ", "", VARIABLE.sub("", text)).strip()
            if len(literal) >= 4 and not _PLACEHOLDER.fullmatch(literal):
                known |= {literal, unquote(literal)}
        # A short one, such as `test`, is also a part of harmless words.
        patterns = (
            re.escape(text) if len(text) >= 8 else rf"(?<![\w-]){re.escape(text)}(?![\w-])"
            for text in sorted(known, key=len, reverse=True)
        )
        self.found = bool(known)
        self._pattern = re.compile("|".join(patterns) or "(?!)")

    def are_in(self, text: str) -> bool:
        return bool(self._pattern.search(text)) or looks_random(text)

    def removed_from(self, prose: str) -> str:
        """Return a name or description without the known secrets, and without whatever is written like one."""
        prose = _IN_CONTEXT.sub(REMOVED, self._pattern.sub(REMOVED, prose))
        prose = _ASSIGNED.sub(lambda found: found[1] + REMOVED, prose)
        return _LONG_TOKEN.sub(lambda run: REMOVED if looks_random(run[0]) else run[0], prose)


def _nodes(value: Any) -> Iterator[Any]:
    waiting = [value]
    while waiting:
        yield (node := waiting.pop())
        waiting += node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()


def _secrets_in(node: Any) -> Iterator[Any]:
    if isinstance(node, str):
        # A body, a script or a URL. A plain word there is more often a field's name than a secret.
        yield from (value for _, value in _ASSIGNED.findall(node) if re.search(r"\d|^{{", value))
    if not isinstance(node, dict):
        return
    name = str(node.get("key") or node.get("id"))
    # In an `auth`, the entry named `key` holds the name of the header.
    if node.get("type") == "secret" or (name != "key" and _SECRET_NAME.search(name)):
        yield from (node.get("value"), "{{" + name + "}}")
    # Postman keeps the settings of a type of `auth` that is no longer chosen.
    for kind in node.keys() & _AUTH_TYPES:
        settings = attributes(node | {"type": kind})
        yield from (v for key, v in settings.items() if key == "value" or (key != "key" and _SECRET_NAME.search(key)))
