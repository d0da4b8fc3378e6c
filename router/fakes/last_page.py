"""Makes a sample reply the last page of its list. As written, most examples lead to a next page for ever."""

from collections.abc import Callable
from typing import Any

from router.config.manifest import Pagination
from router.exact.paths import value_at
from router.fakes.messages import Request


def as_last_page(body: Any, paging: Pagination | None, request: Request, fits: Callable[[Any], bool]) -> Any:
    """Change `body` so that paging ends with it. Only expressions that are keys joined by dots are followed.

    The next link or cursor is removed, or is null if the schema, which `fits` checks, requires it.
    """
    if paging is None:
        return body
    items = _at(body, paging.items or "")
    if isinstance(items, list):
        if _asks_for_later_page(paging, request):
            items.clear()
        _replace(body, paging.total_items, len(items))
    _replace(body, paging.total_pages, 1)
    _replace(body, paging.more, False)
    holder, key = _place(body, paging.next)
    if key in holder:
        did_fit = fits(body)
        del holder[key]
        if did_fit and not fits(body):
            holder[key] = None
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
    return value_at(value, [key.strip('"') for key in path.split(".") if key])


def _place(body: Any, path: str | None) -> tuple[dict[str, Any], str]:
    above, _, key = (path or "").rpartition(".")
    holder = _at(body, above)
    return holder if isinstance(holder, dict) else {}, key.strip('"')


def _replace(body: Any, path: str | None, value: Any) -> None:
    holder, key = _place(body, path)
    if key in holder:
        holder[key] = value
