"""Indents the schema notation for people. A model gets each schema on one line, which costs fewer tokens."""

import re

_TOKEN = re.compile(r'/\* .*? \*/|"(?:[^"\\]|\\.)*"|(?<=[( ])/\S.{0,80}?/(?=[,)])|, |.', re.DOTALL)
"""A note, a quoted value and a pattern may hold any bracket, so each is one token."""
_SCHEMA_LINE = re.compile(r"(?: {2})?[\w.$\[\]?-]+(?: with a File)?(?: \([^()]*\))?: ")
_CLOSERS = {"{": "}", "(": ")"}
_SHORT = 60


def indented(schema: str) -> str:
    """Put each field of a long object on a line of its own. Only white space changes."""
    tokens = _TOKEN.findall(schema)
    if (ends := _ends(tokens)) is None:
        return schema
    pieces: list[str] = []
    is_broken: list[bool] = []
    for at, token in enumerate(tokens):
        if token in _CLOSERS:
            is_broken.append(token == "{" and sum(map(len, tokens[at : min(ends[at], at + _SHORT + 1)])) > _SHORT)
        if token in _CLOSERS.values():
            was_broken = is_broken.pop()
            pieces.append(_new_line(is_broken) + token if was_broken else token)
        elif token in ("{", ", ") and is_broken and is_broken[-1]:
            pieces.append(token.strip() + _new_line(is_broken))
        else:
            pieces.append(token)
    return "".join(pieces)


def with_schemas_indented(description: str) -> str:
    """Indent the schemas in an operation's description, and leave its prose as it is."""
    return "\n".join(indented(line) if _SCHEMA_LINE.match(line) else line for line in description.split("\n"))


def _ends(tokens: list[str]) -> dict[int, int] | None:
    """Return where each bracket closes, or None if they do not pair up, as in a text that was cut short."""
    ends, opened = {}, []
    for at, token in enumerate(tokens):
        if token in _CLOSERS:
            opened.append(at)
        elif token in _CLOSERS.values():
            if not opened or _CLOSERS[tokens[opened[-1]]] != token:
                return None
            ends[opened.pop()] = at
    return None if opened else ends


def _new_line(is_broken: list[bool]) -> str:
    return "\n" + "  " * sum(is_broken)
