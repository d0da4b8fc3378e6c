"""Going on with a list from where an earlier call stopped.

A result's `next` is the provider and the position, encrypted for one caller, one name and one set of arguments. So a
caller cannot make one up or point one elsewhere, and the call that takes it passes policy like any other.
"""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from router.audit import AuditLog
from router.exact import exactjson
from router.gateway.call import AuthorizedRequest, Call, Route
from router.gateway.paging import next_page_request, rule_of
from router.model.errors import AuditUnavailable, InvalidArguments

_START_AGAIN = "Leave `continue_from` out to read the list from its start."


@dataclass(frozen=True)
class Continuations:
    """Makes a result's `next`, and reads the option `continue_from`."""

    _audit: AuditLog

    def token(self, call: Call, route: Route, position: Any) -> str | None:
        """Return the token for the page at a position, or None if there is no position."""
        if position is None:
            return None
        sealed = self._audit.keys.encrypt(_owner(call), [route.entry.operation.id, _paging_style(route), position])
        return base64.urlsafe_b64encode(sealed).decode().rstrip("=")

    def routes(self, call: Call, routes: Sequence[Route]) -> Sequence[Route]:
        """Return the routes that may serve a call. Only the provider that began a list can continue it."""
        if call.options.continue_from is None:
            return routes
        operation, way, _ = self._read(call)
        same = [route for route in routes if (route.entry.operation.id, _paging_style(route)) == (operation, way)]
        if not same:
            raise InvalidArguments("The provider that began this list can no longer continue it.", hint=_START_AGAIN)
        return same

    def first_request(self, call: Call, request: AuthorizedRequest) -> AuthorizedRequest:
        """Point a call's first request at the page that it continues from, if it continues a list."""
        entry = request.route.entry
        if call.options.continue_from is None or not (rule := rule_of(entry)):
            return request
        try:
            return replace(request, prepared=next_page_request(entry, request.prepared, rule, self._read(call)[2]))
        except ValueError as error:
            raise InvalidArguments(f"The list cannot be continued, since {error}.", hint=_START_AGAIN) from None

    def _read(self, call: Call) -> Any:
        try:
            sealed = base64.urlsafe_b64decode(f"{call.options.continue_from}==")
            return self._audit.keys.decrypt(_owner(call), sealed, from_caller=True)
        except (ValueError, AuditUnavailable):
            raise not_a_continuation() from None


def not_a_continuation() -> InvalidArguments:
    return InvalidArguments(
        "`continue_from` is not the `next` of a call with this caller, name and arguments.",
        hint="Repeat the earlier call exactly, and copy its `next` whole.",
    )


def _owner(call: Call) -> str:
    arguments = {name: value for name, value in call.arguments.items() if value is not None}
    return "next:" + exactjson.content_hash([call.caller.agent, call.caller.user, call.name, arguments])


def _paging_style(route: Route) -> str | None:
    """Name what a position means, so that a cursor is never taken for a link after the manifest has changed."""
    rule = rule_of(route.entry)
    return f"{rule.style} {rule.argument or ''}" if rule else None
