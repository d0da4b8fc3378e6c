"""Regular expressions as specs write them, made fit for the validator or given up."""

import re
from functools import lru_cache
from typing import Any

_LITERAL = re.compile(r"/(\^.*|.*\$|\[.*[\]+*}])/([gimsu]*)", re.DOTALL)
_ESCAPE_OR_DASH = re.compile(r"(\\[wdsWDS])-(?!\])|\\.", re.DOTALL)
_ANCHORS = {r"\A": "^", r"\Z": "$", r"\z": "$"}


@lru_cache(maxsize=4096)
def usable_pattern(pattern: str) -> str | None:
    """The pattern, or what it evidently means; None if it does not compile."""
    # A block scalar leaves a line end that no value was meant to have.
    pattern = pattern.rstrip("\n")
    if literal := _LITERAL.fullmatch(pattern):
        pattern = ("(?i)" if "i" in literal[2] else "") + literal[1]
    repaired = _ESCAPE_OR_DASH.sub(lambda m: rf"{m[1]}\-" if m[1] else _ANCHORS.get(m[0], m[0]), pattern)
    return next((each for each in (pattern, repaired) if _compiles(each)), None)


def compile_schema(schema: Any, **options: Any) -> Any:
    """A validator that asserts no formats and can fetch nothing. Raises ValueError for a bad schema."""
    import jsonschema_rs

    return jsonschema_rs.Draft202012Validator(schema, validate_formats=False, retriever=_refuse, **options)


def _refuse(uri: str) -> Any:
    raise LookupError("schemas are never fetched")


def _compiles(pattern: str) -> bool:
    try:
        compile_schema({"pattern": pattern})
    except ValueError:
        return False
    return True
