"""Idempotency keys from tool calls' ids: frameworks run an interrupted call again when a run is resumed."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Unpack

from router.exact import exactjson
from router.model.errors import RouterError
from router.model.options import CallOptions
from router.model.results import CallResult
from router.model.tools import Tools

_CALL_ID: ContextVar[str | None] = ContextVar("call_id", default=None)


@contextmanager
def calling(call_id: str | None) -> Iterator[None]:
    token = _CALL_ID.set(call_id)
    try:
        yield
    finally:
        _CALL_ID.reset(token)


class KeyedWrites:
    """A toolbox whose writes carry a key. Reads get none, since a key makes the router keep the whole reply."""

    def __init__(self, tools: Tools) -> None:
        self._tools = tools

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tools, name)

    def call_api(
        self, name: str, arguments: Mapping[str, Any] | None = None, **options: Unpack[CallOptions]
    ) -> CallResult:
        if (call_id := _CALL_ID.get()) and not self._only_reads(name):
            options["idempotency_key"] = exactjson.content_hash([call_id, name, arguments])
        return self._tools.call_api(name, arguments, **options)

    def _only_reads(self, name: str) -> bool:
        """False when in doubt: a needless key is harmless, a missing one is not."""
        try:
            return self._tools.describe(name).effect == "read"
        except RouterError:
            return False
