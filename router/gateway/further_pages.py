"""Telling from a reply alone that its list goes on."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

_LINK = re.compile(r"<([^<>]*)>([^<]*)")
_REL_NEXT = re.compile(r""";\s*rel\s*=\s*(?:"(?:[^"]*\s)?next(?:\s[^"]*)?"|next\b)""", re.IGNORECASE)

# These patterns match a whole name, in lower case and without its punctuation.
_NEXT = re.compile(r"(odata|x)?next(page|records)?(link|url|uri|cursor|token|marker|offset)?|continuation(token)?")
_MORE = re.compile(r"hasmore(results|items|pages)?|hasnext(page)?|moreresults|istruncated")
_TOTAL_PAGES = re.compile(r"totalpages|pagecount")
_TOTAL_ITEMS = re.compile(r"(x)?total(count|items|results|records|elements)")
_PAGE = re.compile(r"(current)?page(number)?")
_ENVELOPE = re.compile(r"links?|(response)?meta(data)?|pag(e|es|ing|ination|einfo)|data|result")
_MOST_KEYS = 50


def next_link(headers: Mapping[str, str]) -> str | None:
    """Return the URL that the `Link` header gives as `next`."""
    return next((url for url, rest in _LINK.findall(headers.get("link", "")) if _REL_NEXT.search(rest)), None)


def sign_of_next_page(data: Any, headers: Mapping[str, str]) -> str | None:
    """Return the place where a reply plainly says that it has a next page, such as "its `Link` header"."""
    if next_link(headers):
        return "its `Link` header"
    if isinstance(data, dict) and not any(isinstance(value, (list, dict)) for value in data.values()):
        return None
    members = list(_members(data))
    lists = [data] if isinstance(data, list) else [value for _, _, value in members if isinstance(value, list)]
    if not lists or any(_MORE.fullmatch(key) and value is False for _, key, value in members):
        return None
    for name, value in headers.items():
        if "next" in name and value.strip() and _NEXT.fullmatch(_key(name)):
            return f"its `{name}` header"
    page = next((value for _, key, value in members if _PAGE.fullmatch(key) and type(value) is int), None)
    is_first = page in (None, 1) and not any(key in ("offset", "skip") and value for _, key, value in members)
    for path, key, value in members:
        if (
            (_NEXT.fullmatch(key) and _leads_somewhere(value))
            or (_MORE.fullmatch(key) and value is True)
            or (_TOTAL_PAGES.fullmatch(key) and type(value) is int and page is not None and value > max(page, 1))
            or (_TOTAL_ITEMS.fullmatch(key) and type(value) is int and is_first and value > sum(map(len, lists)) > 0)
        ):
            return f"its `{path}`"
    return None


def numbered_from_zero(data: Any) -> bool:
    """Say whether a first page calls itself page 0."""
    return any(_PAGE.fullmatch(key) and type(value) is int and value == 0 for _, key, value in _members(data))


def _members(data: Any, above: str = "") -> Iterator[tuple[str, str, Any]]:
    """Yield the path, the plain name and the value of each member of a reply and of its envelopes."""
    if isinstance(data, dict) and len(data) <= _MOST_KEYS:
        for name, value in data.items():
            key = _key(name)
            yield above + name, key, value
            if not above and isinstance(value, dict) and (_ENVELOPE.fullmatch(key) or key == "embedded"):
                yield from _members(value, f"{name}.")


def _key(name: str) -> str:
    return re.sub("[^a-z]", "", name.lower()) if len(name) <= 40 else ""


def _leads_somewhere(value: Any) -> bool:
    if isinstance(value, dict):
        return any(value.get(name) for name in ("href", "url", "link", "after"))
    return (isinstance(value, str) and value not in ("", "0")) or (type(value) is int and value > 0)
