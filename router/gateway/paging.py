"""Gathering the pages of a list into the first page's shape."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from router.catalog import Entry
from router.config.manifest import Pagination
from router.exact import paths
from router.gateway.preparation import PreparedRequest, redirected
from router.gateway.replies import ReplyContent, structured
from router.model.errors import InvalidArguments
from router.openapi import build_request

_LINK = re.compile(r"<([^<>]*)>([^<]*)")
_NEXT = re.compile(r""";\s*rel\s*=\s*(?:"(?:[^"]*\s)?next(?:\s[^"]*)?"|next\b)""", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Pages:
    """The pages of a list that have been read so far."""

    rule: Pagination
    first: Any
    """The first page that had items, or else the latest page."""
    items: tuple[list[Any], ...]
    """The items of each page."""
    positions: tuple[Any, ...]
    """The cursor, number, offset or link that each page was asked for with."""
    next_position: Any
    """That of the next page; None at the end."""
    size_bytes: int
    status: int
    """The HTTP status of the latest page."""

    @property
    def count(self) -> int:
        return len(self.items)

    @property
    def data(self) -> Any:
        """The first page, with the later pages' items added to its list."""
        if sum(map(bool, self.items)) < 2:
            return self.first
        keys = self.rule.items.split(".") if self.rule.items else []
        return paths.with_value(self.first, keys, [item for page in self.items for item in page])

    @property
    def may_have_ended(self) -> bool:
        """True if nothing promised a further page, so that being told that there is none is no failure."""
        return self.rule.style in ("page", "offset") and self.rule.more is None

    @property
    def note_on_the_rest(self) -> str:
        argument = self.rule.argument
        advice = f"Continue with `{argument}` = {self.next_position!r}." if argument else "Ask for less."
        return f"Stopped after {self.count} page(s); there may be more. {advice}"


def add_page(earlier: Pages | None, rule: Pagination, reply: ReplyContent, size_bytes: int, position: Any) -> Pages:
    """Return the earlier pages with one more, which was asked for at `position`.

    Raises ValueError if the reply holds no list, or if the pages lead in a circle.
    """
    page = structured(reply.data)
    items = _items(rule, page)
    positions = (*(earlier.positions if earlier else ()), position)
    if earlier and items and items == earlier.items[-1]:
        raise ValueError("the provider sent the same page again")
    next_position = _next_position(rule, page, items, reply.headers.get("link", ""), position)
    if next_position is not None and next_position in positions:
        raise ValueError("its pages lead in a circle")
    return Pages(
        rule=rule,
        first=earlier.first if earlier and any(earlier.items) else page,
        items=(*(earlier.items if earlier else ()), items),
        positions=positions,
        next_position=next_position,
        size_bytes=size_bytes + (earlier.size_bytes if earlier else 0),
        status=reply.status,
    )


def _next_position(rule: Pagination, page: Any, items: list[Any], link_header: str, position: Any) -> Any:
    if rule.more and not paths.is_true(paths.search(rule.more, page)):
        return None
    if rule.style == "page":
        return int(rule.first_page if position is None else position) + 1 if items else None
    if rule.style == "offset":
        return int(position or 0) + len(items) if items else None
    if rule.next is None:
        return next((url for url, parameters in _LINK.findall(link_header) if _NEXT.search(parameters)), None)
    found = paths.search(rule.next, page)
    return found if paths.is_true(found) else None


def _items(rule: Pagination, page: Any) -> list[Any]:
    for name in rule.items.split(".") if rule.items else ():
        if not isinstance(page, dict | None):
            raise ValueError(f"it has no list at `{rule.items}`")
        page = page.get(name) if page else None
    if not isinstance(page, list | None):
        raise ValueError(f"it has no list at `{rule.items}`" if rule.items else "it is not a list")
    return [] if page is None else page


def position_of(entry: Entry, prepared: PreparedRequest, rule: Pagination) -> Any:
    """Return the cursor, number, offset or link that a request asks for."""
    if rule.argument is None:
        return prepared.followed
    value: Any = _under_own_names(entry, prepared)
    for step in _steps(entry, rule.argument):
        value = value.get(step) if isinstance(value, dict) else None
    return value


def check_position(entry: Entry, prepared: PreparedRequest, rule: Pagination) -> None:
    """Refuse a page number that is not a number. Found later, the mistake would count against the provider."""
    position = position_of(entry, prepared, rule) if rule.style in ("page", "offset") else None
    if position is not None and not re.fullmatch("[0-9]{1,18}", str(position)):
        raise InvalidArguments(f"`{rule.argument}` must be a whole number.", hint="Leave it out to begin at the start.")


def next_page_request(entry: Entry, prepared: PreparedRequest, rule: Pagination, position: Any) -> PreparedRequest:
    """Return the request for another page. Raises ValueError if it cannot be made."""
    if rule.argument is None:
        try:
            request = redirected(prepared.server, prepared.request, str(position))
        except ValueError as error:
            raise ValueError(f"the next page cannot be asked for: {error}") from None
        return replace(prepared, request=request, followed=position)
    # A spec may declare a page's number as text.
    for value in (position, str(position)):
        arguments = paths.with_value(_under_own_names(entry, prepared), _steps(entry, rule.argument), value)
        with suppress(InvalidArguments):
            request = build_request(entry.spec, arguments, bound=prepared.bound)
            return replace(prepared, request=request, arguments=arguments, followed=None)
    raise ValueError(f"the next page cannot be asked for: `{rule.argument}` does not take the value")


def _under_own_names(entry: Entry, prepared: PreparedRequest) -> dict[str, Any]:
    return {entry.spec.argument_for(name) or name: value for name, value in prepared.arguments.items()}


def _steps(entry: Entry, argument: str) -> list[str]:
    return argument.split(".") if argument.startswith("body.") else [entry.spec.argument_for(argument) or argument]
