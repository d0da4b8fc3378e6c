"""Which hosts may be reached without TLS."""

LOOPBACK = ("127.0.0.1", "::1", "localhost")
