"""Notifies another system of events."""

import hashlib
import hmac
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from router.config.settings import WebhookSettings
from router.exact import exactjson
from router.model.clock import Clock
from router.model.errors import RouterError
from router.transport.http import Transport, TransportError

_log = logging.getLogger("router.webhook")


@dataclass(frozen=True)
class Webhook:
    """Posts events to the configured URL, signed if a secret is set."""

    settings: WebhookSettings
    transport: Transport
    read_secret: Callable[[str], str]
    clock: Clock

    def send(self, event: str, facts: Mapping[str, Any]) -> None:
        """Post an event once. A failure is only logged, since the event's subject is stored and can be listed."""
        url, secret = self.settings.url, self.settings.secret
        if url is None or event not in self.settings.events:
            return
        body = exactjson.dumps({"event": event, "at": self.clock.now(), **facts})
        headers = [("Content-Type", "application/json")]
        try:
            if secret:
                signature = hmac.digest(self.read_secret(secret).encode(), body, hashlib.sha256).hex()
                headers.append(("Router-Signature", f"sha256={signature}"))
            reply = self.transport.send(
                "POST", url, headers=headers, body=body, timeout_s=self.settings.timeout_s, max_bytes=1_000_000
            )
            if reply.status >= 300:
                _log.warning("The webhook for %s was answered with HTTP %d.", event, reply.status)
        except (TransportError, RouterError) as error:
            _log.warning("The webhook for %s failed: %s", event, error)
