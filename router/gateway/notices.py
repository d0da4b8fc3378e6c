"""What a provider's headers say of an operation's end."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from router.controls.announcements import header_date

_STRUCTURED_DATE = re.compile(r"@(-?[0-9]{1,15})")


def lifecycle(headers: Mapping[str, str], now: datetime) -> list[str]:
    """A sentence each for `Deprecation` and `Sunset`. They go into the audit record, so no header is quoted."""
    notes = []
    deprecation = headers.get("deprecation", "").strip().lower()
    if deprecation not in ("", "false", "?0"):
        if (since := _date(headers["deprecation"])) is None:
            notes.append("The provider has deprecated this operation.")
        else:
            verb = "will deprecate" if since > now else "deprecated"
            notes.append(f"The provider {verb} this operation on {since.date()}.")
    if "sunset" in headers:
        if (end := _date(headers["sunset"])) is None:
            notes.append("The provider has announced this operation's sunset, with no readable date.")
        else:
            notes.append(f"This operation's sunset {'is' if end > now else 'was'} on {end.date()}.")
    return notes


def _date(text: str) -> datetime | None:
    if match := _STRUCTURED_DATE.match(text.strip()):
        with suppress(OverflowError):
            return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=int(match[1]))
    return header_date(text.strip().removeprefix("date="))
