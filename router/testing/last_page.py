"""Makes a sample reply the last page of its list. As written, most examples lead to a next page for ever."""

from typing import Any

from router.config.manifest import Pagination
from router.demo.wire import Request


def as_last_page(body: Any, paging: Pagination | None, request: Request) -> Any:
    """Change `body` so that paging ends with it. Only expressions that are keys joined by dots are followed."""
    if paging is None:
        return body
    items = _at(body, paging.items or "")
    if isinstance(items, list):
        if _asks_for_later_page(paging, request):
            items.clear()
        _replace(body, paging.total_items, len(items))
    _replace(body, paging.total_pages, 1)
    _replace(body, paging.more, False)
    _replace(body, paging.next, None)
    return body


def _asks_for_later_page(paging: Pagination, request: Request) -> bool:
    argument = paging.argument or ""
    if argument.startswith("body."):
        asked = _at(request.json(), argument.removeprefix("body."))
    else:
        asked = request.query.get(argument.removeprefix("query."), request.headers.get(argument.lower()))
    first = {"page": paging.first_page, "offset": 0}.get(paging.style)
    return asked is not None and str(asked) != str(first)


def _at(value: Any, path: str) -> Any:
    for key in filter(None, path.split(".")):
        value = value.get(key.strip('"')) if isinstance(value, dict) else None
    return value


def _replace(body: Any, path: str | None, value: Any) -> None:
    """Set a field that the body has, or remove it if the value is None."""
    above, _, key = (path or "").rpartition(".")
    holder, key = _at(body, above), key.strip('"')
    if isinstance(holder, dict) and key in holder:
        if value is None:
            del holder[key]
        else:
            holder[key] = value
