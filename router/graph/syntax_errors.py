"""Says what is wrong with a SPARQL query that does not parse.

Oxigraph reports the furthest place that any rule reached and what that rule wanted, which is seldom the mistake.
"""

import re
from collections.abc import Callable, Sequence

from router.graph.terms import PREFIXES
from router.model.errors import InvalidQuery, did_you_mean

Parse = Callable[[str], str | None]
"""Returns the parser's complaint about a query, or None if it has none."""

_TOKEN = re.compile(
    r"""
      (?P<comment>\#[^\n]*)
    | <[^<>"{}|^`\\\s]*>
    | \"\"\"(?:[^\\]|\\.)*?\"\"\" | '''(?:[^\\]|\\.)*?'''
    | "(?:[^"\\\n]|\\.)*" | '(?:[^'\\\n]|\\.)*'
    | [?$@][\w-]+
    | (?P<prefix>[^\W\d](?:[\w.-]{0,100}[\w-])?|):(?:[\w:%-]|\\.|\.(?=[\w:%-]))*
    | \w+
    | \S
    """,
    re.VERBOSE | re.DOTALL,
)
_CLOSERS = {"{": "}", "(": ")", "[": "]"}
_FORMS = ("SELECT", "ASK", "CONSTRUCT", "DESCRIBE")
_OVERSHOOT = 12
"""The parser reads a keyword's length of text before it compares, so it may report a place this far past the fault."""
_Token = re.Match[str]


def explained(query: str, complaint: str, parse: Parse) -> InvalidQuery:
    tokens = [token for token in _TOKEN.finditer(query) if not token["comment"]]
    if error := _unknown_prefix(tokens) or _unknown_form(tokens) or _unpaired(tokens):
        return error
    if "variable that is unbound" in complaint:
        hint = "With GROUP BY or an aggregate, list each plain variable of SELECT under GROUP BY."
        return InvalidQuery("The query is malformed: it selects a variable that is not grouped.", hint=hint)
    place = _place(query, complaint)
    near = [token for token in tokens if token.end() >= place - _OVERSHOOT and token.start() <= place]
    for token in near[:6]:
        rest = parse(corrected := f"{query[: token.start()]}. {query[token.start() :]}")
        if rest is None or _place(corrected, rest) > place + _OVERSHOOT:
            return _at(token, f"a `.` is missing before `{token[0][:40]}`", "End each triple pattern with a dot.")
    hint = "A pattern is a subject, a predicate and an object, and patterns are separated by dots."
    if reason := re.search(r"\b[A-Z][a-z]+(?: [\w*-]+){2,}", complaint):
        hint = f"{reason[0]}."
    if not near:
        return InvalidQuery("The query is malformed: it is incomplete.", hint=hint)
    excerpt = " ".join(query[near[0].start() : near[-1].end()].split())[:80]
    return _at(near[0], f"it cannot be read near `{excerpt}`", hint)


def _unknown_prefix(tokens: Sequence[_Token]) -> InvalidQuery | None:
    known, previous = {*PREFIXES, "_"}, ""
    for token in tokens:
        if (prefix := token["prefix"]) is not None and prefix not in known:
            if previous.upper() != "PREFIX":
                hint = f"Declare it with `PREFIX {prefix}: <IRI>`. Known prefixes: {', '.join(PREFIXES)}."
                advice = f"{did_you_mean(prefix, PREFIXES)} {hint}".strip()
                return _at(token, f"the prefix `{prefix}:` is not declared", advice)
            known.add(prefix)
        previous = token[0]
    return None


def _unknown_form(tokens: Sequence[_Token]) -> InvalidQuery | None:
    words = (token for token in tokens if token[0].isalpha() and token[0].upper() not in ("PREFIX", "BASE", "VERSION"))
    if (first := next(words, None)) is None or first[0].upper() in _FORMS:
        return None
    return _at(first, f"it begins with `{first[0][:40]}`", "Begin with SELECT, ASK, CONSTRUCT or DESCRIBE.")


def _unpaired(tokens: Sequence[_Token]) -> InvalidQuery | None:
    opened: list[_Token] = []
    for token in tokens:
        if token[0] in ("'", '"'):
            return _at(token, "a string is never closed", f"End it with {token[0]} on the same line.")
        if token[0] in _CLOSERS:
            opened.append(token)
        elif token[0] in _CLOSERS.values():
            if not opened:
                return _at(token, f"this `{token[0]}` closes nothing", "Remove it, or add the bracket that opens it.")
            if _CLOSERS[opened[-1][0]] != token[0]:
                break
            opened.pop()
    if not opened:
        return None
    return _at(opened[-1], f"this `{opened[-1][0]}` is never closed", f"Add a `{_CLOSERS[opened[-1][0]]}`.")


def _place(query: str, complaint: str) -> int:
    """Turn the line and column of a complaint into an offset."""
    if not (found := re.search(r"at (\d+):(\d+)", complaint)):
        return len(query)
    return sum(len(line) + 1 for line in query.split("\n")[: int(found[1]) - 1]) + int(found[2]) - 1


def _at(token: _Token, fault: str, hint: str) -> InvalidQuery:
    before = token.string[: token.start()]
    line, column = before.count("\n") + 1, len(before.rpartition("\n")[2]) + 1
    message = f"The query is malformed at line {line}, column {column}: {fault}."
    return InvalidQuery(message, hint=hint, line=line, column=column)
