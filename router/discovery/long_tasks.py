"""Cutting a long task down to what it asks for, so that a pasted document does not outweigh the request."""

import re

from router.meaning.linker import Linker

_LONGEST_WHOLE = 1500
"""A text of up to this many characters is searched as it stands."""
_MOST_KEPT = 1000
_LONGEST_PASSAGE = 400
_EDGE = 5
"""People put a request before or after what they paste: within this many passages of either end."""
_MOST_FROM_MIDDLE = 2
_FENCED = re.compile(r'(```|""").*?\1', re.DOTALL)
_PASSAGE_END = re.compile(r"[\r\n]|(?<=[.?!])\s|(?<=[a-z]{3}:)\s")
_ASKING = re.compile(r"\?$|\b(?:I|[Mm][ye]|[Pp]lease|[Ww]e (?:need|want)|(?:[Cc]an|[Cc]ould|[Ww]ould) you)\b")
_LEAD_IN = re.compile(r"^[\W\d]*(?:(?:and|also|first|then|next|now|finally),? )*", re.IGNORECASE)


def extract_request(text: str, linker: Linker) -> str:
    """Return the text with its spacing tidied and, if it is long, only the passages that seem to be the request."""
    whole = " ".join(text.split())
    if len(whole) <= _LONGEST_WHOLE:
        return whole
    passages = _passages(_FENCED.sub("\n", text)) or _passages(text) or [whole[:_LONGEST_PASSAGE]]
    last = len(passages) - 1
    inwards = sorted(range(len(passages)), key=lambda at: min(at, last - at))
    edges, middle = inwards[: 2 * _EDGE], inwards[2 * _EDGE :]
    wanted = [at for at in edges if _asks(passages[at], linker)]
    if not wanted:
        wanted = [at for at in middle if _asks(passages[at], linker)][:_MOST_FROM_MIDDLE] or edges[:4]
    kept, room = [], _MOST_KEPT
    # The first passage is the request in some other form, or else says what the document is.
    for at in dict.fromkeys([*wanted, 0]):
        if len(passages[at]) <= room:
            kept.append(at)
            room -= len(passages[at])
    return " ".join(passages[at] + "." * passages[at][-1].isalnum() for at in sorted(kept))


def _passages(text: str) -> list[str]:
    """Return the distinct lines and sentences that have words. One that runs on keeps only its two ends."""
    found, half = [], _LONGEST_PASSAGE // 2
    for piece in _PASSAGE_END.split(text):
        passage = " ".join(piece.split())
        found += [passage] if len(passage) <= _LONGEST_PASSAGE else [passage[:half].strip(), passage[-half:].strip()]
    return [passage for passage in dict.fromkeys(found) if any(map(str.isalpha, passage))]


def _asks(passage: str, linker: Linker) -> bool:
    """Say whether a passage is a question, is in the first person, or opens with a verb of the vocabulary."""
    if _ASKING.search(passage):
        return True
    opening = _LEAD_IN.sub("", passage).split()[:3]
    return len(opening) > 2 and any(
        mention.concept.kind == "action" and mention.start == 0 and mention.strength == 1
        for mention in linker.mentions(" ".join(opening))
    )
