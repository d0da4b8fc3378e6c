"""Taking the values out of an intent, so that its wording can be kept."""

import re

from router.meaning.linker import Linker
from router.model.notes import one_line

_TOKEN = re.compile(r"""(["'(\[]*)(.*?)((?:['\u2019]s)?["')\],;:?!.]*)""")
_REPEATED = re.compile(r"(<[^<>]+>)(?: \1)+")
_SPACED_IBAN = re.compile(r"\b[A-Z]{2}[0-9]{2}(?: [A-Z0-9]{4}){2,7}(?: [0-9]{1,3})?\b")


class Masker:
    """Goes by shape, so a name or an address in plain words stays: a person must still read the result."""

    def __init__(self, linker: Linker) -> None:
        self._linker = linker
        self._labels = {label for concept in linker.vocabulary.concepts.values() for label in concept.labels}

    def mask(self, intent: str) -> str:
        text = _SPACED_IBAN.sub(lambda found: found[0].replace(" ", ""), one_line(intent))
        return _REPEATED.sub(r"\1", " ".join(map(self._masked, text.split())))

    def _masked(self, token: str) -> str:
        parts = _TOKEN.fullmatch(token)
        # The vocabulary's own abbreviations look like tickers or codes, and are what makes the wording useful.
        if parts is None or parts[2] in self._labels:
            return token
        kind = self._kind(parts[2])
        return f"{parts[1]}<{kind}>{parts[3]}" if kind else token

    def _kind(self, word: str) -> str | None:
        if values := self._linker.values(word):
            concept = values[0].concept
            return concept.labels[0] if concept.labels else concept.name
        if "://" in word:
            return "link"
        if "@" in word:
            return "address"
        return "number" if any(map(str.isdigit, word)) else None
