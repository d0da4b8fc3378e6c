"""`FakeProvider`: answers for one onboarded API, in the router's own process."""

import re
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal
from urllib.parse import unquote
from weakref import WeakKeyDictionary

from router.catalog import Entry, Revision
from router.demo.wire import DemoReply, Request
from router.facade.router import Router, services_of
from router.fakes.replies import exchange, reply_from_spec
from router.fakes.samples import success_status
from router.model.errors import InvalidArguments, InvalidSettings, StoreUnavailable, UnknownOperation, did_you_mean
from router.openapi import HttpRequest, OperationSpec
from router.openapi.values import PLACEHOLDER, parameter_name
from router.transport import HttpReply, TransportError

_ENVIRONMENTS = ("dev", "test")
_NOWHERE = "https://provider.invalid"
"""The server of a spec that names none."""
_FAULTS = {
    "unreachable": partial(TransportError, "could not connect", sent=False),
    "timeout": partial(TransportError, "no whole reply came before the deadline", sent=True),
}
_fakes: WeakKeyDictionary[object, dict[str, Callable[[Entry, Request], DemoReply]]] = WeakKeyDictionary()
"""By router, the function that answers for each API."""


@dataclass(frozen=True, kw_only=True)
class FakeRequest(Request):
    """A request that a fake provider received. Its `path` leaves out the server's base path."""

    operation: str
    """The operation's name, without its API."""
    path_values: Mapping[str, str]
    """The decoded value of each placeholder in the path."""


@dataclass
class _Canned:
    operation: str | None
    times: int | None
    body: Any = None
    status: int | None = None
    headers: Mapping[str, str] | None = None
    fault: str | None = None


class FakeProvider:
    """Answers for an onboarded API from its spec's examples and schemas, and keeps the requests.

    From the first fake on, this `Router` object sends no call to the network and reads no provider's credential.
    A call to an API that has no fake fails. A second fake for an API replaces the first.
    """

    def __init__(self, router: Router, api: str) -> None:
        if not isinstance(router, Router):
            raise InvalidArguments("A fake provider needs an embedded Router.", hint="Pass Router.open(home).")
        if router.environment not in _ENVIRONMENTS:
            raise InvalidSettings(
                f"A fake provider would put calls that never happened in the audit log of {router.environment}.",
                hint="Open a home whose environment is dev or test.",
            )
        services = services_of(router)
        revision = services.catalog.current()
        revision.require(api)
        self.api = api
        self.requests: list[FakeRequest] = []
        """Every request that arrived, oldest first."""
        self._catalog = services.catalog
        self._first_names = _names_in(revision, api)
        self._state = _State(self.requests)
        handlers = _fakes.setdefault(services, {})
        handlers[api] = self._state.answer
        services.gateway.divert(partial(_exchange, handlers))
        services.catalog.versions.default_server = _NOWHERE

    def reply(
        self,
        operation: str,
        body: Any,
        *,
        status: int | None = None,
        headers: Mapping[str, str] | None = None,
        times: int | None = None,
    ) -> None:
        """Answer an operation with `body`, or with what that function makes of each `FakeRequest`.

        Bytes are sent as they are, and anything else as JSON. `status` defaults to the spec's success.
        With `times`, the reply joins a queue that is used up first. Without it, the reply stands until replaced.
        """
        self._state.add(_Canned(self._name(operation), times, body, status, headers))

    def fail(
        self,
        operation: str | None = None,
        fault: int | Literal["timeout", "unreachable"] = 503,
        *,
        times: int | None = 1,
    ) -> None:
        """Fail the next `times` requests for an operation, or for any. With `times=None`, fail them all.

        The fault is an HTTP status, `timeout` (the request arrives, and no reply does) or `unreachable`.
        """
        name = None if operation is None else self._name(operation)
        if isinstance(fault, int):
            self._state.add(_Canned(name, times, {"message": "This is a simulated fault."}, fault))
        elif fault in _FAULTS:
            self._state.add(_Canned(name, times, fault=fault))
        else:
            raise InvalidArguments(f"{fault!r} is not a fault.", hint='Pass a status, "timeout" or "unreachable".')

    def received(self, operation: str) -> list[FakeRequest]:
        """Return the requests for one operation, oldest first. It still works once the router is closed."""
        name = self._name(operation)
        return [request for request in self.requests if request.operation == name]

    def _name(self, operation: str) -> str:
        name = operation.removeprefix(f"{self.api}/")
        try:
            revision = self._catalog.current()
            if entry := revision.entry(f"{self.api}/{name}"):
                return _name_of(entry)
            names = _names_in(revision, self.api)
        except StoreUnavailable:
            # A test may make its assertions after the router is closed.
            names = [*self._first_names, *(request.operation for request in self.requests)]
            if name in names:
                return name
        raise UnknownOperation(
            f"{self.api} has no operation {name!r}.{did_you_mean(name, names)}",
            hint=f"List them with router.operations({self.api!r}).",
        )


class _State:
    """A fake's replies and requests. It is apart from the fake so that it holds nothing of the router."""

    def __init__(self, requests: list[FakeRequest]) -> None:
        self._requests = requests
        self._queued: list[_Canned] = []
        self._standing: list[_Canned] = []
        self._lock = threading.Lock()

    def add(self, canned: _Canned) -> None:
        if canned.times is not None and (not isinstance(canned.times, int) or canned.times < 1):
            raise InvalidArguments(f"`times` is {canned.times!r}.", hint="Pass a count from 1, or None for always.")
        with self._lock:
            if canned.times is None:
                self._standing.insert(0, canned)
            else:
                self._queued.append(canned)

    def answer(self, entry: Entry, sent: Request) -> DemoReply:
        operation = entry.written_spec
        values = path_values(operation, sent.path) or {}
        request = FakeRequest(**vars(sent), operation=_name_of(entry), path_values=values)
        with self._lock:
            canned = self._take(request.operation)
            if canned is None or canned.fault != "unreachable":
                self._requests.append(request)
        if canned is None:
            return reply_from_spec(entry, request)
        if canned.fault:
            raise _FAULTS[canned.fault]()
        body = canned.body(request) if callable(canned.body) else canned.body
        return DemoReply(body, canned.status or success_status(operation), canned.headers or {})

    def _take(self, operation: str) -> _Canned | None:
        for canned in (*self._queued, *self._standing):
            if canned.operation in (None, operation) and canned.times != 0:
                if canned.times:
                    canned.times -= 1
                return canned
        return None


def path_values(operation: OperationSpec, path: str) -> dict[str, str] | None:
    """Read the operation's placeholders from a path, or return None if the path is not the operation's."""
    template = operation.template.path
    names = [parameter_name(found[0][1:-1]) for found in PLACEHOLDER.finditer(template)]
    pattern = "([^/]+)".join(map(re.escape, PLACEHOLDER.sub("\0", template).split("\0")))
    found = re.fullmatch(pattern, path)
    return dict(zip(names, map(unquote, found.groups()), strict=True)) if found else None


def _names_in(revision: Revision, api: str) -> list[str]:
    return [operation.id.partition("/")[2] for operation in revision.operations(api)]


def _name_of(entry: Entry) -> str:
    return entry.operation.id.partition("/")[2]


def _exchange(
    handlers: Mapping[str, Callable[[Entry, Request], DemoReply]], entry: Entry, sent: HttpRequest
) -> HttpReply:
    api = entry.operation.api
    if api not in handlers:
        raise TransportError(f"this router calls only fakes, so make FakeProvider(router, {api!r})", sent=False)
    return exchange(handlers[api], entry, sent)
