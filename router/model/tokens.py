"""How much of a model's context a text takes, without a tokenizer."""

import re

_PIECE = re.compile(r"[A-Z]?[a-z]{1,5}|[A-Z]{1,2}|\n| {2,}|\S")


def estimate(text: str) -> int:
    """Errs high. Characters are a poor measure: ids, dates and other languages cost twice what English does."""
    return len(_PIECE.findall(text)) + len(text.encode(errors="replace")) - len(text)
