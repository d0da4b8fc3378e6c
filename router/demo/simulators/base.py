"""What all simulators do alike: record, check the key, throttle, then route."""

import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from datetime import datetime
from urllib.parse import unquote

from router.demo.wire import DemoReply, Request

Routes = Mapping[str, Callable[..., DemoReply]]
"""`GET /customers/*` to a function of the request and of each segment that a star stands for."""


class BadParameter(Exception):
    """The named parameter is missing or malformed."""


class Simulator(ABC):
    """One provider. It answers one request at a time, so subclasses need no locks."""

    def __init__(self, name: str, now: datetime) -> None:
        self.name = name
        self.now = now
        self.key = f"simulated-{name}-key"
        self.restricted = False
        self.requests: list[Request] = []
        self._refusals: int | None = 0
        self._lock = threading.Lock()

    def throttle(self, times: int | None) -> None:
        with self._lock:
            self._refusals = times

    def answer(self, request: Request) -> DemoReply:
        with self._lock:
            self.requests.append(request)
            if not self.has_key(request):
                return self.bad_key(request)
            if self._refusals is None or self._refusals > 0:
                self._refusals = self._refusals and self._refusals - 1
                return self.throttled()
            if self.restricted:
                return self.not_in_plan()
            try:
                return self._route(request)
            except BadParameter as error:
                return self.error(400, f"The parameter {error} is missing or malformed.")

    def _route(self, request: Request) -> DemoReply:
        for route, handle in self.routes().items():
            pattern = re.escape(route).replace(r"\*", "([^/]+)")
            if match := re.fullmatch(pattern, f"{request.method} {request.path}"):
                return handle(request, *map(unquote, match.groups()))
        return self.error(404, "No such endpoint.")

    @abstractmethod
    def routes(self) -> Routes: ...

    @abstractmethod
    def has_key(self, request: Request) -> bool: ...

    @abstractmethod
    def error(self, status: int, message: str) -> DemoReply:
        """A failure in this provider's own shape."""

    def bad_key(self, request: Request) -> DemoReply:
        return self.error(401, "The API key is missing or wrong.")

    def throttled(self) -> DemoReply:
        return self.error(429, "Too many requests.")

    def not_in_plan(self) -> DemoReply:
        return self.error(403, "Your plan does not include this endpoint.")


def required(request: Request, name: str) -> str:
    """A query parameter that must be there."""
    if not request.query.get(name):
        raise BadParameter(name)
    return request.query[name]


def count(request: Request, name: str, default: int) -> int:
    """A query parameter that is a whole number."""
    text = request.query.get(name, str(default))
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise BadParameter(name)
    return int(text)
