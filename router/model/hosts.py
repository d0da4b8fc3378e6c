"""Telling addresses apart."""

LOOPBACK = ("127.0.0.1", "::1", "localhost")
"""The hosts that may be reached without TLS."""


def is_url(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))
