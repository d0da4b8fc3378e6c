"""An error in a submitted manifest, as separate problems that each have a line."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from router.model.errors import InvalidArguments, InvalidSpec

_NEXT_PROBLEM = re.compile(r"(?<=[.?]) (?=unknown key `|`[^`]+`(?:: | is required| names `))")


@dataclass(frozen=True, kw_only=True)
class Problem:
    message: str
    hint: str
    line: int | None = None
    """In the manifest, from 1."""


def problems(error: InvalidSpec | InvalidArguments, manifest: str | None) -> Iterator[Problem]:
    line = error.details.get("line") if error.details.get("source") == "manifest" else None
    if line or not (manifest and error.message.startswith("manifest: ")):
        yield Problem(message=error.message, hint=error.hint, line=line)
        return
    for message in _NEXT_PROBLEM.split(error.message.removeprefix("manifest: ")):
        yield Problem(message=message, hint=error.hint, line=_line_of(message, manifest))


def _line_of(message: str, manifest: str) -> int | None:
    """The parser keeps no places, so follow the keys that the message quotes, such as `oauth > grant`."""
    if not (quoted := re.match(r"(?:unknown key )?`([^`]+)`(?! is required)(?: names `([^`]+)`)?", message)):
        return None
    lines, found = manifest.split("\n"), None
    for depth, key in enumerate([*quoted[1].split(" > "), *filter(None, [quoted[2]])]):
        word = re.compile(rf"(?<![\w-]){re.escape(key)}(?![\w-])")
        fitting = [at for at in range(found or 0, len(lines)) if word.search(lines[at].partition("#")[0])]
        outermost = [at for at in fitting if not depth and lines[at].startswith(f"{key}:")]
        found = next(iter(outermost + fitting), found)
    return None if found is None else found + 1
