"""Where events are posted: `[webhook]` and `[[destinations]]`."""

import re
from collections.abc import Sequence
from typing import Literal, get_args

from pydantic import Field, field_validator

from router.model.events import EventKind
from router.model.strict import Many, StrictModel

WEBHOOK = "webhook"
"""The name under which `[webhook]` is a destination."""
URL_PATTERN = r"^https?://[^\s/@]+(/\S*)?$"


class Destination(StrictModel):
    """A URL that is told of the events which pass all its filters."""

    name: str = Field(pattern=r"^[a-z][a-z0-9_-]{0,39}$")
    """Its cursor is stored under this name."""
    url: str = Field(repr=False)
    """A URL, or a reference to one, since a chat's URL is its secret."""
    secret: str | None = Field(default=None, repr=False)
    """A reference to the key that signs each post."""
    format: Literal["json", "text"] = "json"
    events: Many[EventKind] = Field(default=get_args(EventKind), min_length=1)
    apis: Many[str] = ()
    owners: Many[str] = ()
    timeout_s: float = Field(default=3, gt=0, le=60)

    @field_validator("url")
    @classmethod
    def _is_url_or_reference(cls, url: str) -> str:
        if not (is_url(url) or url.startswith(("env:", "file:", "vault:"))):
            raise ValueError("write an http or https URL without a password, or a reference such as `env:CHAT_URL`")
        return url


class WebhookSettings(StrictModel):
    """The one destination of the first release, which also gets that release's signature."""

    url: str | None = Field(default=None, pattern=URL_PATTERN, repr=False)
    secret: str | None = None
    """A reference to the key that signs each body."""
    events: Many[EventKind] = ("approval_required", "sync")
    timeout_s: float = Field(default=3, gt=0)

    def as_destinations(self) -> tuple[Destination, ...]:
        return (Destination.model_construct(name=WEBHOOK, **dict(self)),) if self.url else ()


def is_url(text: str) -> bool:
    return re.fullmatch(URL_PATTERN, text) is not None


def check_names(destinations: Sequence[Destination]) -> Sequence[Destination]:
    """Refuse names that would share a cursor."""
    names = [destination.name for destination in destinations]
    if WEBHOOK in names:
        raise ValueError(f"the name `{WEBHOOK}` belongs to [webhook], so choose another")
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise ValueError(f"two destinations are named `{repeated}`")
    return destinations
