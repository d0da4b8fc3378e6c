"""JSON over HTTP that keeps every digit. FastAPI's own would pass amounts through floats."""

from collections.abc import Callable, Coroutine
from dataclasses import field, make_dataclass
from functools import cache
from json import JSONDecodeError
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute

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


def marked(result: type) -> Any:
    """Return the dataclass that describes a result in the OpenAPI document: its own fields, plus `types`."""
    return _marked(result)


@cache
def _marked(result: Any) -> Any:
    types: Any = ("types", list[typed.Mark], field(default_factory=list))
    name, about = f"Typed{result.__name__}", {"__doc__": result.__doc__}
    return make_dataclass(name, [types], bases=(result,), namespace=about, frozen=True, kw_only=True)


def answer(value: Any, *, with_types: bool = False) -> Response:
    """Return a value as exact JSON. `with_types` marks its times, bytes and whole decimals for a client to restore."""
    if with_types:
        value = {**exactjson.plain(value), "types": list(typed.marks(value))}
    return Response(exactjson.dumps(value), media_type="application/json")
