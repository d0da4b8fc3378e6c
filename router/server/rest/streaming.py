"""An answer whose steps are sent as they end, as server-sent events."""

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

from anyio import from_thread, to_thread
from fastapi import Header, Response
from starlette.types import Message, Receive, Scope, Send

from router.model.errors import RouterError
from router.model.results import Answer, Step
from router.server import problems
from router.server.rest import common

_EVENT_STREAM = "text/event-stream"
_HEADERS = [(b"content-type", _EVENT_STREAM.encode()), (b"cache-control", b"no-store"), (b"x-accel-buffering", b"no")]
_ABOUT = "With `Accept: text/event-stream`: an event `step` for each step, and then one `answer` or `error`."
RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"content": {_EVENT_STREAM: {"schema": {"type": "string", "description": _ABOUT}}}}
}
Accept = Annotated[str, Header(include_in_schema=False)]
Ask = Callable[[Callable[[Step], None] | None], Answer]


def answer(ask: Ask, accept: str) -> Response:
    """Return the answer as events if the client accepts them, and otherwise as JSON. `ask` takes `on_step`."""
    return _Events(ask) if _EVENT_STREAM in accept.lower() else common.typed_response(ask(None))


class _Events(Response):
    """Sends nothing before the first event, so that a refusal still gets its HTTP status.

    The run goes on to its end if the client leaves, as it does for a plain request.
    """

    def __init__(self, ask: Ask) -> None:
        super().__init__()
        self._ask = ask
        self._has_started = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        def on_step(step: Step) -> None:
            from_thread.run(self._send, send, "step", common.json_response(step))

        try:
            result = await to_thread.run_sync(self._ask, on_step)
        except RouterError as error:
            if not self._has_started:
                raise
            await self._send(send, "error", problems.problem(error))
        else:
            await self._send(send, "answer", common.typed_response(result))

    async def _send(self, send: Send, name: str, content: Response) -> None:
        event = b"event: %b\ndata: %b\n\n" % (name.encode(), bytes(content.body))
        messages: list[Message] = [{"type": "http.response.body", "body": event, "more_body": name == "step"}]
        if not self._has_started:
            self._has_started = True
            messages.insert(0, {"type": "http.response.start", "status": 200, "headers": list(_HEADERS)})
        with suppress(OSError):
            for message in messages:
                await send(message)
