"""What the REST routes share: exact JSON, paged lists and bounded values.

FastAPI's own JSON handling would pass amounts through floats.
"""

from collections.abc import Callable, Coroutine, Iterable, Sequence
from dataclasses import dataclass, field, make_dataclass
from functools import cache
from itertools import islice
from json import JSONDecodeError
from typing import Annotated, Any, Generic, TypeVar

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict, Field

from router.exact import exactjson, typed
from router.server import problems

_DEEPEST = 100


class _ExactRequest(Request):
    async def json(self) -> Any:
        try:
            return _shallow(exactjson.loads(await self.body()))
        except ValueError as error:
            raise JSONDecodeError(str(error), "", 0) from None


def _shallow(document: Any) -> Any:
    """Return the document unless it is too deeply nested. The parser accepts more depth than later code can walk."""
    level = [document]
    for _ in range(_DEEPEST):
        nests = (
            value.values() if isinstance(value, dict) else value for value in level if isinstance(value, dict | list)
        )
        if not (level := [item for nest in nests for item in nest]):
            return document
    raise ValueError(f"it is nested more than {_DEEPEST} levels deep")


class _ExactRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def exactly(request: Request) -> Response:
            return await handler(_ExactRequest(request.scope, request.receive))

        return exactly


def routes(tag: str) -> APIRouter:
    return APIRouter(prefix="/v1", tags=[tag], route_class=_ExactRoute, responses=problems.RESPONSES)


def typed_model(result: type) -> Any:
    """Return the dataclass that describes a result in the OpenAPI document: its own fields, plus `types`."""
    return _typed_model(result)


@cache
def _typed_model(result: Any) -> Any:
    types: Any = ("types", list[typed.Mark], field(default_factory=list))
    name, about = f"Typed{result.__name__}", {"__doc__": result.__doc__}
    return make_dataclass(name, [types], bases=(result,), namespace=about, frozen=True, kw_only=True)


def json_response(value: Any) -> Response:
    """Return a value as exact JSON."""
    return Response(exactjson.dumps(value), media_type="application/json")


def typed_response(value: Any) -> Response:
    """Return a value as exact JSON, with `types` that mark the times, bytes and whole decimals to restore."""
    return json_response({**exactjson.plain(value), "types": list(typed.marks(value))})


T = TypeVar("T")
Text = Annotated[str, Field(min_length=1, max_length=1000, pattern=r"^[^\x00-\x1f]*$")]
Number = Annotated[int, Field(ge=1, le=10**9)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


@dataclass(frozen=True)
class Page(Generic[T]):
    items: Sequence[T]
    next_offset: int | None
    """None on the last page."""


@dataclass(frozen=True)
class _Paging:
    limit: Annotated[int, Query(ge=1, le=1000)] = 100
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0

    def of(self, items: Iterable[Any]) -> Response:
        return self.read(lambda limit, offset: list(islice(items, offset, offset + limit)))

    def read(self, listed: Callable[..., Sequence[Any]]) -> Response:
        """Return one page. It reads one item more than it returns, to know whether another page follows."""
        items = listed(limit=self.limit + 1, offset=self.offset)
        return json_response(Page(items[: self.limit], self.offset + self.limit if len(items) > self.limit else None))


Paging = Annotated[_Paging, Depends(_Paging)]
