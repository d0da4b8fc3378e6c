"""JSON over HTTP that keeps every digit. FastAPI's own would pass amounts through floats."""

from collections.abc import Callable, Coroutine
from json import JSONDecodeError
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute

from router.model import exactjson, typed


class _ExactRequest(Request):
    async def json(self) -> Any:
        try:
            return exactjson.loads(await self.body())
        except ValueError as error:
            raise JSONDecodeError(str(error), "", 0) from None


class _ExactRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()
        return lambda request: handler(_ExactRequest(request.scope, request.receive))


def routes(tag: str) -> APIRouter:
    return APIRouter(prefix="/v1", tags=[tag], route_class=_ExactRoute)


def answer(value: Any, *, with_types: bool = False) -> Response:
    """`types` marks the times, bytes and whole decimals inside, for a client that wants them back as such."""
    if with_types:
        value = {**exactjson.plain(value), "types": list(typed.marks(value))}
    return Response(exactjson.dumps(value), media_type="application/json")
