"""The protocol of a format. Its default methods are those of OpenAPI, so a format overrides only what differs."""

import copy
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from router.config.manifest import FailureKind, Pagination
from router.model.changes import Change
from router.model.personal import PersonalPath
from router.openapi import HttpRequest, OperationSpec, Spec, build_request, describe_operation, diff
from router.openapi.arguments import check_arguments
from router.transport import HttpReply

PARTIAL = "This result is partial: the provider could not give all of it."
"""The note that makes a result incomplete."""


class Send(Protocol):
    """Sends one request to an API's own server, with its credential. Raises TransportError.

    `until` is given each part of an event stream, and says whether enough has come.
    """

    def __call__(self, request: HttpRequest, until: Callable[[bytes], bool] | None = None) -> HttpReply: ...


class ServerConnection(NamedTuple):
    """What one caller needs to talk to a server that keeps sessions."""

    send: Send
    state: dict[str, Any]
    """What the format keeps between calls. Only calls of the same caller, with the same secrets, share it."""
    deadline: float
    """When the call must end, by `time.monotonic`."""
    idempotency_header: str
    """The name of the header that carries the idempotency key, in lower case. It is empty if the API has none."""


class Generated(NamedTuple):
    """An OpenAPI document that stands for a source in another format."""

    document: dict[str, Any]
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Reading:
    """What a reply holds inside its format's envelope."""

    data: Any
    """The result, or an error's body. The manifest's `personal` paths are applied to either."""
    failure: FailureKind | None = None
    """How a reply with a 2xx status failed. For a write, `unavailable` makes the outcome unknown."""
    reason: str = ""
    """The end of the error message that begins "HTTP 200 with". It and the notes are audited, so quote no value."""
    notes: Sequence[str] = ()


class Mark(NamedTuple):
    """A `personal` path of a manifest."""

    address: str
    """The operation as `METHOD path`, or empty for the whole API."""
    path: PersonalPath
    kind: str
    is_written: bool
    """Whether the manifest's author wrote it. Otherwise it was inferred."""


class Format:
    """Lists an API's operations, describes them, builds their requests, reads their replies, and compares versions."""

    has_sessions = False
    """Whether a request is sent through `exchange`."""

    def discover(self, send: Send, source: str) -> bytes:
        """Ask a running server for what `generate` reads. Raises InvalidSpec, which names it as `source`."""
        raise NotImplementedError

    def generate(self, data: bytes, source: str, name: str, endpoint: str | None) -> Generated:
        """List the operations as an OpenAPI document. `endpoint` is the URL that was asked. Raises InvalidSpec."""
        raise NotImplementedError

    def describe(self, operation: OperationSpec, *, hidden: Collection[str], path: str | None, budget: int) -> str:
        return describe_operation(operation, hidden=hidden, path=path, budget=budget)

    def build_request(
        self, operation: OperationSpec, arguments: Mapping[str, Any], bound: Mapping[str, Any]
    ) -> HttpRequest:
        """Check the arguments and write them out. Raises InvalidArguments."""
        return build_request(operation, arguments, bound=bound)

    def exchange(self, operation: OperationSpec, request: HttpRequest, connection: ServerConnection) -> HttpReply:
        """Send a request, with whatever must go before it. Raises TransportError."""
        return connection.send(request)

    def read_reply(self, operation: OperationSpec, reply: HttpReply, data: Any, *, writes: bool) -> Reading | None:
        """Unwrap a reply of any status, whose decoded body is `data`. Return None if it has no envelope."""
        return None

    def pagination(self, operation: OperationSpec, arguments: Mapping[str, Any]) -> Pagination | None:
        """Return how a call's list continues, where the format itself says so."""
        return None

    def default_fields(self, operation: OperationSpec) -> Mapping[str, Any] | None:
        """Return, as a tree of names, the fields that a reply has unless others are asked for. None if it has all."""
        return None

    def further_marks(self, operation: OperationSpec, marks: Sequence[Mark]) -> Iterable[Mark]:
        """Yield the other paths by which this operation's reply can hold what its API's manifest marks."""
        return ()

    def diff(self, old: Spec, new: Spec) -> list[Change]:
        return diff(old, new)

    def effect_advice(self, operations: Sequence[OperationSpec]) -> list[str]:
        """Return warnings about these operations, to which the manifest gives no `effect`."""
        return []

    def held_for_review(self, old: Spec, new: Spec) -> str:
        """Say why a sync must not publish this change unseen, even in dev. Empty if it may."""
        return ""


def named_arguments(
    operation: OperationSpec, arguments: Mapping[str, Any], bound: Mapping[str, Any]
) -> tuple[dict[str, Any], HttpRequest]:
    """Check the arguments of an operation whose generated parameters all travel in an envelope.

    Returns their values by name, and a request with the headers and query that the manifest binds besides.
    """
    checked = check_arguments(operation, arguments, bound)
    given = checked.by_argument
    values = {one.name: given[one.argument] for one in operation.parameters if one.argument in given}
    bare = copy.copy(operation)
    bare.parameters = ()
    others = {f"{location}.{name}": value for location, name, value in checked.undeclared}
    return values, build_request(bare, {}, bound=others)
