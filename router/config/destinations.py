"""Where events are posted: `[webhook]` and `[[destinations]]`."""

import re
from collections.abc import Sequence
from typing import Literal, get_args

from pydantic import Field, field_validator

from router.config.access import is_reference
from router.model.events import EventKind
from router.model.strict import Many, StrictModel

WEBHOOK = "webhook"
"""The name under which `[webhook]` is a destination."""
_URL_PATTERN = r"^https?://[^\s/@]+(/\S*)?$"


class Destination(StrictModel):
    """A URL to which the router posts each event that passes all its filters."""

    name: str = Field(pattern=r"^[a-z][a-z0-9_-]{0,39}$")
    """The name under which its cursor is stored. Give every replica the same destinations."""
    url: str = Field(repr=False)
    """The URL, or a reference to it, since a chat's webhook URL is a secret. It is never shown or logged."""
    secret: str | None = Field(default=None, repr=False)
    """A reference to the key that signs each post."""
    format: Literal["json", "text"] = "json"
    """`json` posts the event's fields. `text` posts `{"text": "..."}`, for a chat."""
    events: Many[EventKind] = Field(default=get_args(EventKind), min_length=1)
    """The kinds of event to post."""
    apis: Many[str] = ()
    """Posts only the events about these APIs."""
    owners: Many[str] = ()
    """Posts only the events about APIs whose manifest has one of these owners."""
    timeout_s: float = Field(default=3, gt=0, le=60)
    """The deadline of one post."""

    @field_validator("url")
    @classmethod
    def _is_url_or_reference(cls, url: str) -> str:
        if not (is_destination_url(url) or is_reference(url)):
            raise ValueError("write an http or https URL without a password, or a reference such as `env:CHAT_URL`")
        return url


class WebhookSettings(StrictModel):
    """One more destination for events, whose posts also carry the signature of release 0.1.0."""

    url: str | None = Field(default=None, pattern=_URL_PATTERN, repr=False)
    """The URL to post events to."""
    secret: str | None = None
    """A reference to the key that signs each post."""
    events: Many[EventKind] = ("approval_required", "sync")
    """The kinds of event to post."""
    timeout_s: float = Field(default=3, gt=0)
    """The deadline of one post."""

    def as_destinations(self) -> tuple[Destination, ...]:
        return (Destination.model_construct(name=WEBHOOK, **dict(self)),) if self.url else ()


def is_destination_url(text: str) -> bool:
    return re.fullmatch(_URL_PATTERN, text) is not None


def check_names(destinations: Sequence[Destination]) -> Sequence[Destination]:
    """Refuse names that would share a cursor."""
    names = [destination.name for destination in destinations]
    if WEBHOOK in names:
        raise ValueError(f"the name `{WEBHOOK}` belongs to [webhook], so choose another")
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise ValueError(f"two destinations are named `{repeated}`")
    return destinations
