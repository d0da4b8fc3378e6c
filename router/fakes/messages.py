"""The request that a simulated or fake provider receives, and the reply that it gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from router.exact import exactjson


@dataclass(frozen=True, kw_only=True)
class Request:
    """One request, as it arrived."""

    method: str
    path: str
    """Without the query, and still percent-encoded."""
    query: Mapping[str, str]
    """Decoded. Of a repeated name, the last value."""
    headers: Mapping[str, str]
    """Names in lower case."""
    body: bytes

    def json(self) -> Any:
        """The body with exact numbers, or None if it is not JSON."""
        try:
            return exactjson.loads(self.body)
        except ValueError:
            return None


@dataclass(frozen=True)
class DemoReply:
    """A simulator's reply. Bytes are sent as they are; any other body is sent as JSON."""

    body: Any
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)

    def content(self) -> bytes:
        return self.body if isinstance(self.body, bytes) else exactjson.dumps(self.body)
