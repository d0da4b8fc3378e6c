"""Filtering, signing and posting one event."""

import hashlib
import hmac
import logging
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

import standardwebhooks

from router.config.destinations import WEBHOOK, Destination, is_destination_url
from router.controls.announcements import read_announcement
from router.controls.limits import matches
from router.events.notices import Notice
from router.events.wording import sentence
from router.exact import exactjson
from router.transport.http import Transport, TransportError

_log = logging.getLogger("router.webhook")
_FINAL_FOR_WEBHOOK = frozenset({301, 302, 303, 400, 409, 413, 415, 422})
"""A receiver that was written for the first release may answer so, and expects the next event and no repeat."""


class NotDelivered(Exception):
    """A destination did not take an event. The message holds no URL and nothing of the reply but its status."""

    def __init__(self, message: str, retry_after_s: float | None = None) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


def wants(destination: Destination, notice: Notice) -> bool:
    """Say whether an event passes all of a destination's filters."""
    return (
        notice.kind in destination.events
        and _passes(destination.apis, notice.owners.keys())
        and _passes(destination.owners, notice.owners.values())
    )


def _passes(wanted: tuple[str, ...], names: Iterable[str | None]) -> bool:
    return not wanted or any(matches(written, name) for name in names if name for written in wanted)


@dataclass(frozen=True)
class Poster:
    """Posts events. Secrets are read for each post, so a new one is used at once."""

    transport: Transport
    read_secret: Callable[[str], str]
    environment: str

    def post(self, destination: Destination, notice: Notice) -> None:
        """Post an event once. Raises NotDelivered, or a RouterError if a secret cannot be read."""
        if destination.format == "text":
            body = exactjson.dumps({"text": sentence(notice, self.environment)})
        else:
            body = exactjson.dumps({"event": notice.kind, "at": notice.at, **notice.facts})
        # A receiver compares this with its own clock, so it is never the router's, which a test may have moved.
        now = datetime.now(UTC)
        url, headers = self._url(destination), self._headers(destination, notice.id, now, body)
        try:
            reply = self.transport.send(
                "POST", url, headers=headers.items(), body=body, timeout_s=destination.timeout_s, max_bytes=1_000_000
            )
        except TransportError as error:
            raise NotDelivered(f"The post failed: {error}") from None
        if destination.name == WEBHOOK and reply.status in _FINAL_FOR_WEBHOOK:
            _log.warning("The webhook for %s was answered with HTTP %d.", notice.kind, reply.status)
        elif reply.status >= 300:
            asked = read_announcement(reply.headers, now, reset=None, refused=True)
            raise NotDelivered(f"It answered with HTTP {reply.status}.", asked.retry_after_s if asked else None)

    def _url(self, destination: Destination) -> str:
        if is_destination_url(destination.url):
            return destination.url
        if not is_destination_url(url := self.read_secret(destination.url).strip()):
            raise NotDelivered(f"{destination.url} does not hold an http or https URL.")
        return url

    def _headers(self, destination: Destination, event_id: str, now: datetime, body: bytes) -> dict[str, str]:
        headers = {
            "Content-Type": "application/json",
            "webhook-id": event_id,
            "webhook-timestamp": str(int(now.timestamp())),
        }
        if destination.secret:
            secret = self.read_secret(destination.secret)
            headers["webhook-signature"] = _signer(secret).sign(event_id, now, body)
            if destination.name == WEBHOOK:
                headers["Router-Signature"] = f"sha256={hmac.digest(secret.encode(), body, hashlib.sha256).hex()}"
        return headers


def _signer(secret: str) -> standardwebhooks.Webhook:
    """A secret in the standard's form, `whsec_` and base64, is decoded. Any other is used as it is written."""
    if re.fullmatch(r"whsec_[A-Za-z0-9+/]{2,}={0,2}", secret):
        with suppress(ValueError):
            return standardwebhooks.Webhook(secret)
    return standardwebhooks.Webhook(secret.encode())
