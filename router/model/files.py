"""A file to upload."""

from dataclasses import dataclass


@dataclass(frozen=True)
class File:
    """Bytes with their media type, as a request's body or as one part of a form."""

    content: bytes
    media_type: str = "application/octet-stream"
    name: str | None = None
