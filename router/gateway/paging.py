"""Gathering the pages of a list into the first page's shape."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from router.catalog import Entry
from router.config.manifest import InferredPagination, Pagination, SharedPagination
from router.exact import paths
from router.formats import OPENAPI, format_of
from router.gateway.further_pages import next_link, numbered_from_zero, sign_of_next_page
from router.gateway.preparation import PreparedRequest, redirected
from router.gateway.replies import ReplyContent, structured
from router.model.errors import InvalidArguments

_ENDS_OF_CURSORS = (0, -1, "0", "-1")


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
    headers: Mapping[str, str]
    """Those of the latest page."""
    incomplete_note: str | None
    """A note on why the list may not be whole, though an inferred rule finds no further page."""

    @property
    def count(self) -> int:
        return len(self.items)

    @property
    def data(self) -> Any:
        """The first page, with the later pages' items added to its list."""
        if sum(map(bool, self.items)) < 2:
            return self.first
        return paths.with_value(self.first, _keys_to_items(self.rule), [item for page in self.items for item in page])

    @property
    def may_have_ended(self) -> bool:
        """True if nothing promised a further page, so that being told that there is none is no failure."""
        rule = self.rule
        is_guess = rule.style in ("page", "offset") or _takes_last_item(rule)
        return is_guess and not (rule.more or rule.total_pages or rule.total_items)

    @property
    def continuation_note(self) -> str:
        argument = self.rule.argument
        by_argument = f", or with `{argument}` = {self.next_position!r}" if argument else ""
        return (
            f"Stopped after {self.count} page(s); there may be more. "
            f"Repeat the call with `continue_from` set to this result's `next`{by_argument}."
        )


def rule_of(entry: Entry, prepared: PreparedRequest | None = None) -> Pagination | None:
    """Return the rule by which an operation's pages are gathered. An API's rule needs its argument to apply."""
    rule = entry.config.pagination
    if rule is None and (kind := format_of(entry.spec)) is not OPENAPI:
        rule = kind.pagination(entry.spec, _under_own_names(entry, prepared) | dict(prepared.bound) if prepared else {})
    if rule is None or entry.operation.effect == "write":
        return None
    if isinstance(rule, SharedPagination) and rule.argument:
        in_body = rule.argument.startswith("body.") and entry.spec.body
        return rule if in_body or entry.spec.argument_for(rule.argument) else None
    return rule


def holds_list(rule: Pagination, reply: ReplyContent) -> bool:
    """Say whether a reply has a list where the rule expects one."""
    return isinstance(paths.value_at(structured(reply.data), _keys_to_items(rule)), list)


def add_page(earlier: Pages | None, rule: Pagination, reply: ReplyContent, size_bytes: int, position: Any) -> Pages:
    """Return the earlier pages with one more, which was asked for at `position`.

    Raises ValueError if the reply holds no list, or if the pages lead in a circle.
    """
    page = structured(reply.data)
    items = _items(rule, page)
    if earlier and items and items == earlier.items[-1]:
        raise ValueError("the provider sent the same page again")
    pages = Pages(
        rule=rule,
        first=earlier.first if earlier and any(earlier.items) else page,
        items=(*(earlier.items if earlier else ()), items),
        positions=(*(earlier.positions if earlier else ()), position),
        next_position=None,
        size_bytes=size_bytes + (earlier.size_bytes if earlier else 0),
        status=reply.status,
        headers=reply.headers,
        incomplete_note=earlier.incomplete_note if earlier else None,
    )
    if isinstance(rule, InferredPagination):
        return _with_inferred_next(pages, page)
    return replace(pages, next_position=_next_position(pages, page))


def _with_inferred_next(pages: Pages, page: Any) -> Pages:
    """Find the next position by a rule that may not fit, and keep the page whatever comes of that."""
    rule, items = pages.rule, pages.items[-1]
    if pages.count > 1 and items and isinstance(items[0], dict):
        if len(items) < len(pages.items[0]) and all(item in pages.items[0] for item in (items[0], items[-1])):
            # Some providers give the whole list when no page is named.
            return replace(pages, items=(*pages.items[:-1], []))
        if _takes_last_item(rule) and items[:1] == pages.items[-2][-1:]:
            # This provider's pages begin with the item that the cursor names.
            pages = replace(pages, items=(*pages.items[:-1], items[1:]))
            if len(items) == 1:
                return pages
    if name := _other_list(pages, page):
        pages = replace(pages, incomplete_note=f"Only `{rule.items}` was gathered, and later pages also had `{name}`.")
    try:
        position = _next_position(pages, page)
    except ValueError as error:
        return replace(pages, incomplete_note=mismatch_note(error)) if items else pages
    if rule.style == "cursor" and position in _ENDS_OF_CURSORS:
        position = None
    if rule.style == "link" and position and not (isinstance(position, str) and re.search("[/?]", position)):
        return replace(pages, incomplete_note=mismatch_note("its next link is not a URL"))
    ends_at_once = position is None and pages.count == 1 and items and rule.style in ("cursor", "link")
    if ends_at_once and (sign := sign_of_next_page(page, pages.headers)):
        return replace(pages, incomplete_note=mismatch_note(f"{sign} shows a next page that the rule does not find"))
    return replace(pages, next_position=position)


def mismatch_note(cause: object) -> str:
    return f"There may be more: the inferred `pagination` does not fit this reply, since {cause}."


def _other_list(pages: Pages, page: Any) -> str | None:
    """Return the name of a list beside the items whose content the first page lacks."""
    *above, own = _keys_to_items(pages.rule) or [""]
    holder, first = paths.value_at(page, above), paths.value_at(pages.first, above)
    if isinstance(holder, dict) and isinstance(first, dict):
        for name, value in holder.items():
            is_data = name != own and "link" not in name.lower()
            if is_data and isinstance(value, list) and value and value != first.get(name):
                return str(name)[:80]
    return None


def _next_position(pages: Pages, page: Any) -> Any:
    rule = pages.rule
    if rule.more and _says_no_more(rule, paths.search(rule.more, page)):
        return None
    if rule.style in ("page", "offset"):
        return _next_number(pages, page) if pages.items[-1] else None
    if rule.next:
        found = paths.search(rule.next, page)
    elif rule.next_header and rule.next_header.lower() != "link":
        found = pages.headers.get(rule.next_header.lower(), "").strip()
    else:
        found = next_link(pages.headers)
    if not paths.is_true(found):
        return None
    if found in pages.positions:
        raise ValueError("its pages lead in a circle")
    return found


def _says_no_more(rule: Pagination, flag: Any) -> bool:
    """An inferred flag that the reply lacks says nothing."""
    return flag is False if isinstance(rule, InferredPagination) else not paths.is_true(flag)


def _next_number(pages: Pages, page: Any) -> int | None:
    """Return the next page's number or offset, or None if the reply's totals say that this page is the last."""
    rule, position = pages.rule, pages.positions[-1]
    if position is not None and not _is_whole_number(position):
        raise ValueError(f"`{rule.argument}` is not a whole number")
    if rule.style == "offset":
        following = int(position or 0) + len(pages.items[-1])
        return None if _has_reached(rule, rule.total_items, page, following) else following
    began_at_start = pages.positions[0] is None
    from_zero = isinstance(rule, InferredPagination) and began_at_start and numbered_from_zero(pages.first)
    first_page = 0 if from_zero else rule.first_page
    number = first_page if position is None else int(position)
    if _has_reached(rule, rule.total_pages, page, number - first_page + 1):
        return None
    # The pages before this call's first held at least as many items each as that one does.
    skipped = 0 if began_at_start else max(int(pages.positions[0]) - first_page, 0) * len(pages.items[0])
    return None if _has_reached(rule, rule.total_items, page, skipped + sum(map(len, pages.items))) else number + 1


def _has_reached(rule: Pagination, total: str | None, page: Any, count: int) -> bool:
    found = paths.search(total, page) if total else None
    if not _is_whole_number(found):
        return False
    # An inferred total that is less than what has been read counts something else.
    return count == int(str(found)) if isinstance(rule, InferredPagination) else count >= int(str(found))


def _is_whole_number(value: Any) -> bool:
    return bool(re.fullmatch("[0-9]{1,18}", str(value)))


def _takes_last_item(rule: Pagination) -> bool:
    return rule.style == "cursor" and "[-1]" in (rule.next or "")


def _keys_to_items(rule: Pagination) -> list[str]:
    return rule.items.split(".") if rule.items else []


def _items(rule: Pagination, page: Any) -> list[Any]:
    for name in _keys_to_items(rule):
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
    return paths.value_at(_under_own_names(entry, prepared), _steps(entry, rule.argument))


def check_position(entry: Entry, prepared: PreparedRequest, rule: Pagination) -> None:
    """Refuse a page number that is not a number. Found later, the mistake would count against the provider."""
    if rule.style not in ("page", "offset") or isinstance(rule, InferredPagination) or rule_of(entry) is None:
        return
    position = position_of(entry, prepared, rule)
    if position is not None and not _is_whole_number(position):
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
            request = format_of(entry.spec).build_request(entry.spec, arguments, prepared.bound)
            return replace(prepared, request=request, arguments=arguments, followed=None)
    raise ValueError(f"the next page cannot be asked for: `{rule.argument}` does not take the value")


def _under_own_names(entry: Entry, prepared: PreparedRequest) -> dict[str, Any]:
    return {entry.spec.argument_for(name) or name: value for name, value in prepared.arguments.items()}


def _steps(entry: Entry, argument: str) -> list[str]:
    return argument.split(".") if argument.startswith("body.") else [entry.spec.argument_for(argument) or argument]
