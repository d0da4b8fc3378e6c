"""hvac over the router's transport.

hvac's own client reads ~/.vault-token, follows redirects with the token, takes proxies from the environment,
logs paths through urllib3, quotes replies in its errors, and has no total deadline. This has none of that.
"""

import json
import time
from typing import Any

from hvac.adapters import Adapter
from hvac.api.auth_methods import AppRole, Kubernetes, Token
from hvac.api.secrets_engines import KvV2

from router.config.access import VaultSettings
from router.exact import exactjson
from router.transport import Channel, Transport, TransportError

_LARGEST_REPLY = 2_000_000


class VaultFailure(Exception):
    """The message holds nothing of the request or the reply."""

    def __init__(self, reason: str, status: int | None = None) -> None:
        super().__init__(reason)
        self.status = status


class Client:
    """The few requests that the router makes, with one token and one deadline. Each raises VaultFailure."""

    def __init__(
        self, settings: VaultSettings, transport: Transport, channel: Channel, token: str, ends: float
    ) -> None:
        self._settings = settings
        self._adapter = _Adapter(settings, transport, channel, token, ends)

    def read(self, mount: str, path: str) -> dict[str, Any]:
        reply = KvV2(self._adapter).read_secret_version(path, mount_point=mount, raise_on_deleted_version=True)
        return _part(_part(reply, "data"), "data")

    def log_in(self, role: str, proof: str | None) -> dict[str, Any]:
        method: Any = AppRole if self._settings.login == "approle" else Kubernetes
        mount = self._settings.login_mount or self._settings.login
        return _part(method(self._adapter).login(role, proof, use_token=False, mount_point=mount), "auth")

    def look_up(self) -> dict[str, Any]:
        return _part(Token(self._adapter).lookup_self(), "data")

    def renew(self) -> dict[str, Any]:
        return _part(Token(self._adapter).renew_self(), "auth")


def _part(reply: Any, name: str) -> dict[str, Any]:
    if isinstance(reply, dict) and isinstance(part := reply.get(name), dict):
        return part
    raise VaultFailure("its reply has an unexpected shape", 200)


class _Adapter(Adapter):
    def __init__(
        self, settings: VaultSettings, transport: Transport, channel: Channel, token: str, ends: float
    ) -> None:
        # The base class would only make a session of `requests`.
        self._settings, self._transport, self._channel, self._ends = settings, transport, channel, ends
        self._headers = {
            "X-Vault-Request": "true",
            "X-Vault-Token": token,
            "X-Vault-Namespace": settings.namespace,
            "Content-Type": "application/json",
        }

    def get_login_token(self, response: Any) -> Any:
        return _part(response, "auth").get("client_token")

    def request(self, method: str, url: str, headers: Any = None, raise_exception: bool = True, **more: Any) -> Any:
        try:
            reply = self._transport.send(
                method.upper(),
                f"{self._settings.address}{url}",
                headers=[(name, value) for name, value in self._headers.items() if value],
                body=json.dumps(more["json"]).encode() if "json" in more else None,
                timeout_s=min(self._ends - time.monotonic(), self._settings.timeout_s),
                max_bytes=_LARGEST_REPLY,
                channel=self._channel,
            )
        except TransportError as error:
            raise VaultFailure(str(error)) from None
        if reply.status != 200:
            raise VaultFailure(f"it answered HTTP {reply.status}", reply.status)
        try:
            return exactjson.loads(reply.body)
        except (ValueError, RecursionError):
            return None
