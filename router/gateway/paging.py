"""Gathering the pages of a list into the first page's shape."""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from router.catalog import Entry
from router.config.manifest import Pagination
from router.exact import paths
from router.gateway.preparation import PreparedRequest, redirected
from router.model.errors import InvalidArguments
from router.openapi import build_request

_LINK = re.compile(r"<([^<>]*)>([^<]*)")
_NEXT = re.compile(r""";\s*rel\s*=\s*(?:"(?:[^"]*\s)?next(?:\s[^"]*)?"|next\b)""", re.IGNORECASE)


@dataclass
class Pages:
    rule: Pagination
    data: Any = None
    """The first page, with the later pages' items added to its list."""
    count: int = 0
    size_bytes: int = 0
    status: int = 200
    """Of the last page that was taken in."""
    _last: list[Any] | None = None
    _visited: list[Any] = field(default_factory=list)

    @property
    def may_have_ended(self) -> bool:
        """Nothing promised a further page, so being told that there is none is no failure."""
        return bool(self.count) and self.rule.style in ("page", "offset") and self.rule.more is None

    def add(self, page: Any, link_header: str, position: Any) -> Any:
        """Take in a page, and return the next one's cursor, number, offset or link; None at the end.

        `position` is what this page was asked for with. Raises ValueError if it holds no list, or leads in a circle.
        """
        items = self._items(page)
        if self.count and items and items == self._last:
            raise ValueError("the provider sent the same page again")
        following = self._following(page, items, link_header, position)
        if following is not None and following in [*self._visited, position]:
            raise ValueError("its pages lead in a circle")
        if self.count and self._items(self.data):
            self._items(self.data).extend(items)
        else:
            self.data = page
        self._visited.append(position)
        self._last, self.count = list(items), self.count + 1
        return following

    def _following(self, page: Any, items: list[Any], link_header: str, position: Any) -> Any:
        rule = self.rule
        if rule.more and not paths.is_true(paths.search(rule.more, page)):
            return None
        if rule.style in ("page", "offset"):
            first, step = (rule.first_page, 1) if rule.style == "page" else (0, len(items))
            following = int(first if position is None else position) + step
            return following if items else None
        if rule.next is None:
            return next((url for url, parameters in _LINK.findall(link_header) if _NEXT.search(parameters)), None)
        return found if paths.is_true(found := paths.search(rule.next, page)) else None

    def _items(self, page: Any) -> list[Any]:
        for name in self.rule.items.split(".") if self.rule.items else ():
            if not isinstance(page, dict | None):
                raise ValueError(f"it has no list at `{self.rule.items}`")
            page = page.get(name) if page else None
        if not isinstance(page, list | None):
            raise ValueError(f"it has no list at `{self.rule.items}`" if self.rule.items else "it is no list")
        return [] if page is None else page


def position_of(entry: Entry, prepared: PreparedRequest, rule: Pagination) -> Any:
    if rule.argument is None:
        return prepared.followed
    value: Any = _under_own_names(entry, prepared)
    for step in _steps(entry, rule.argument):
        value = value.get(step) if isinstance(value, dict) else None
    return value


def check_position(entry: Entry, prepared: PreparedRequest, rule: Pagination) -> None:
    """Found out later, a caller's mistake would count against the provider."""
    position = position_of(entry, prepared, rule) if rule.style in ("page", "offset") else None
    if position is not None and not re.fullmatch("[0-9]{1,18}", str(position)):
        raise InvalidArguments(f"`{rule.argument}` must be a whole number.", hint="Leave it out to begin at the start.")


def turned(entry: Entry, prepared: PreparedRequest, rule: Pagination, position: Any) -> PreparedRequest:
    """The request for another page. Raises ValueError."""
    if rule.argument is None:
        return replace(
            prepared, request=redirected(prepared.server, prepared.request, str(position)), followed=position
        )
    # A spec may declare a page's number as text.
    for value in (position, str(position)):
        arguments = paths.with_value(_under_own_names(entry, prepared), _steps(entry, rule.argument), value)
        with suppress(InvalidArguments):
            request = build_request(entry.spec, arguments, bound=prepared.bound)
            return replace(prepared, request=request, arguments=arguments, followed=None)
    raise ValueError(f"`{rule.argument}` does not take the value")


def _under_own_names(entry: Entry, prepared: PreparedRequest) -> dict[str, Any]:
    return {entry.spec.argument_for(name) or name: value for name, value in prepared.arguments.items()}


def _steps(entry: Entry, argument: str) -> list[str]:
    return argument.split(".") if argument.startswith("body.") else [entry.spec.argument_for(argument) or argument]
