"""Classifies media types, and chooses among those that a spec offers."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

JSON = "application/json"
FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
BINARY = "application/octet-stream"

Kind = Literal["json", "any", "form", "multipart", "lines", "xml", "text", "binary"]

STRUCTURED: tuple[Kind, ...] = ("json", "form", "multipart")
"""The kinds of body that are built from named fields."""
XML_ENCODING = re.compile(r"<\?xml[^>]{0,100}encoding=[\"']([\w.-]+)")
NOT_CHARSETS = frozenset({"punycode", "idna", "unicode-escape", "raw-unicode-escape"})
"""Python has codecs of these names too, and the first two take quadratic time."""

_PREFERENCE: tuple[Kind, ...] = ("json", "form", "multipart", "any", "lines", "xml", "text", "binary")
_WELL_FORMED = re.compile(r"[\w.+*!#$&^-]+/[\w.+*!#$&^-]+( *;[ -~]*)?", re.ASCII)
_CHARSET = re.compile(r';\s*charset\s*=\s*"?([\w.:-]+)', re.IGNORECASE)
_TEXTUAL = re.compile(r"text/.*|application/(.*yaml|javascript|graphql|sql|csv|jwt|jose.*|.*\+jwt|json-seq)")


def essence(media_type: str) -> str:
    """Return a media type without its parameters, in lower case."""
    return media_type.partition(";")[0].strip().lower()


def is_well_formed(media_type: str) -> bool:
    return _WELL_FORMED.fullmatch(media_type) is not None


@lru_cache(maxsize=1024)
def kind_of(media_type: str) -> Kind:
    name = essence(media_type)
    if name.endswith(("/json", "+json", "/x-json")) or "/x-amz-json" in name:
        return "json"
    if name in ("*/*", "application/*") or "/" not in name:
        return "any"
    if name == FORM:
        return "form"
    if name.startswith("multipart/"):
        return "multipart"
    if name.endswith(("ndjson", "jsonl", "jsonlines")):
        return "lines"
    if name.endswith(("/xml", "+xml")):
        return "xml"
    return "text" if _TEXTUAL.fullmatch(name) else "binary"


@lru_cache(maxsize=1024)
def _rank(media_type: str) -> tuple[int, bool, bool, str]:
    # The name settles ties, so that the order of keys in a spec never changes a request.
    kind = _PREFERENCE.index(kind_of(media_type))
    return kind, essence(media_type) not in (JSON, "text/plain"), "*" in media_type, media_type


def ranked(media_types: Iterable[str]) -> list[str]:
    return sorted(media_types, key=_rank)


def is_stream(media_type: str) -> bool:
    """Tell whether a body of this type is a series of events, each of which is whole by itself."""
    name = essence(media_type)
    return kind_of(name) == "lines" or name.endswith(("/event-stream", "stream+json", "json-seq"))


def preferred(media_types: Iterable[str]) -> str | None:
    return min(media_types, key=_rank, default=None)


def concrete(media_type: str, *, binary: bool) -> str:
    """Return a type that can be sent as Content-Type, for one that may be a range such as `*/*`."""
    if "*" not in media_type and is_well_formed(media_type.strip()):
        return media_type.strip()
    kind = kind_of(media_type)
    if kind == "any":
        return BINARY if binary else JSON
    by_kind = {"json": JSON, "form": FORM, "multipart": MULTIPART, "xml": "application/xml"}
    return by_kind.get(kind, "text/plain" if kind == "text" else BINARY)


def accept_header(media_types: Iterable[str]) -> str | None:
    """Build an Accept header. It names JSON alone where that is offered, since many servers ignore weights."""
    offered = sorted({name for name in media_types if is_well_formed(name)}, key=_rank)
    if offered and kind_of(offered[0]) == "json":
        return concrete(offered[0], binary=False)
    return ", ".join(offered) or None


def charset_of(media_type: str) -> str | None:
    match = _CHARSET.search(media_type)
    return match[1] if match else None
