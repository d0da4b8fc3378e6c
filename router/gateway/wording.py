"""Putting a request into words for the user who must confirm it.

A model chose the values, so each stays on its own line and in quotes, and none is shortened.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from router.config.manifest import NO_CURRENCY
from router.exact import exactjson, typed
from router.gateway.call import AuthorizedRequest

_PLAIN_NAME = re.compile(r"[A-Za-z0-9_-]+")
_OPENING = "Please confirm: "
_APPROVAL_FOLLOWS = "Once you confirm it, someone else must approve it."


def confirmation_text(request: AuthorizedRequest) -> str:
    """Name the operation, and list every argument and what the manifest binds outside the headers."""
    entry, prepared = request.route.entry, request.prepared
    operation = entry.operation
    headers = {parameter.argument for parameter in entry.spec.parameters if parameter.location == "header"}
    bound = {
        name: value
        for name, value in prepared.bound.items()
        if name not in headers and name != entry.config.idempotency_header
    }
    summary = " ".join(operation.summary.split()) or f"{operation.method} {operation.path}"
    lines = [f"{_OPENING}{summary} ({operation.id})"]
    # An argument may be in cents, or one of a batch, so the sum that policy reads comes first.
    for name, fact in prepared.facts.items():
        if entry.config.facts[name].money:
            currency = "" if fact["currency"] == NO_CURRENCY else f" {fact['currency']}"
            lines.append(f"{name.capitalize()}: {fact['amount']:f}{currency}")
    for name, value in [*typed.without_files(prepared.arguments).items(), *bound.items()]:
        lines += _lines(name, value)
    if request.needs_approval or request.over_total:
        lines.append(_APPROVAL_FOLLOWS)
    return "\n".join(map(_visible, lines))


def restated(text: str) -> str:
    """Return the request that `confirmation_text` gave, for a user who has confirmed it and must not be asked again."""
    return text.removeprefix(_OPENING).removesuffix(f"\n{_APPROVAL_FOLLOWS}")


def _lines(path: str, value: Any) -> Iterator[str]:
    if isinstance(value, Mapping) and value:
        for key, item in value.items():
            name = key if _PLAIN_NAME.fullmatch(str(key)) else exactjson.text(str(key))
            yield from _lines(f"{path}.{name}", item)
    elif isinstance(value, list | tuple) and value:
        for position, item in enumerate(value):
            yield from _lines(f"{path}[{position}]", item)
    else:
        yield f"  {path}: {exactjson.text(value)}"


def _visible(line: str) -> str:
    """Spell out the characters that break a line, reverse its direction or show nothing."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in line)
