"""A router that runs elsewhere."""

import os
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

from router.client.asynchronous import AsyncToolbox
from router.client.connection import ServerConnection
from router.client.toolbox import RemoteToolbox
from router.config.settings import AgentSettings
from router.exact import exactjson
from router.model.caller import Caller
from router.model.errors import Denied, InvalidArguments
from router.model.runs import RunScope


@dataclass(frozen=True)
class _Whoami:
    agent: str
    user: str | None
    roles: frozenset[str]
    attributes: dict[str, Any]
    agent_limits: dict[str, Any]
    refuse_unsupported: bool = False


class RemoteRouter:
    """A connection to a router's server, as `Router.connect` returns it. It is safe to share between threads."""

    def __init__(
        self, url: str, token: str, *, ca: str | os.PathLike[str] | None, timeout_s: float, connections: int = 32
    ) -> None:
        self._connection = ServerConnection(url, token, ca, timeout_s, connections)
        self._connections = connections

    @property
    def caller(self) -> Caller:
        """The caller that the token stands for, according to the server."""
        who = self._who
        return Caller(agent=who.agent, user=who.user, roles=who.roles, attributes=who.attributes)

    def toolbox(
        self, caller: Caller | None = None, *, run_id: str | None = None, trace_id: str | None = None
    ) -> RemoteToolbox:
        """Return the tools, as the token's caller may use them. A `caller` is only checked against it."""
        if caller is not None:
            self._require(caller)
        return RemoteToolbox(self._connection, RunScope(run_id, trace_id), self._agent_settings)

    def async_toolbox(
        self, caller: Caller | None = None, *, run_id: str | None = None, trace_id: str | None = None
    ) -> AsyncToolbox:
        """Return the same tools, with methods to await. Checking a `caller` takes a request, so the first does it."""
        return AsyncToolbox(partial(self.toolbox, caller, run_id=run_id, trace_id=trace_id), self._connections)

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _who(self) -> _Whoami:
        return self._connection.request("whoami", _Whoami, None, {})

    def _agent_settings(self) -> AgentSettings:
        return AgentSettings(**self._who.agent_limits, refuse_unsupported=self._who.refuse_unsupported)

    def _require(self, caller: Caller) -> None:
        if not isinstance(caller, Caller) or exactjson.storable(caller.attributes) is None:
            raise InvalidArguments(
                "`caller` must be a Caller whose attributes have a JSON form.",
                hint="Leave it out: the token names the caller.",
            )
        own = self.caller
        differing = [name for name in ("agent", "user", "roles") if getattr(caller, name) != getattr(own, name)]
        if exactjson.plain(caller.attributes) != exactjson.plain(own.attributes):
            differing.append("attributes")
        if caller.subject_token not in (None, self._connection.token):
            differing.append("subject_token")
        if differing:
            raise Denied(
                f"The token stands for the agent {own.agent!r}, and the caller differs in: {', '.join(differing)}.",
                hint="Identity comes only from the token: pass no caller, or connect with that caller's token.",
            )
