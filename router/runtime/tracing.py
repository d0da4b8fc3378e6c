"""OpenTelemetry, if the process uses it. Nothing here imports it."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

_API = "opentelemetry.trace"


def _context() -> Any:
    current = getattr(sys.modules.get(_API), "get_current_span", None)
    return context if current and (context := current().get_span_context()).is_valid else None


def trace_id() -> str | None:
    return f"{context.trace_id:032x}" if (context := _context()) else None


def with_traceparent(headers: Sequence[tuple[str, str]]) -> Sequence[tuple[str, str]]:
    """Add a `traceparent` header. Baggage and `tracestate` hold the bank's own values, so providers get neither."""
    if (context := _context()) is None or any(name.lower() == "traceparent" for name, _ in headers):
        return headers
    return [*headers, ("traceparent", f"00-{context.trace_id:032x}-{context.span_id:016x}-{context.trace_flags:02x}")]


@lru_cache(maxsize=1)
def _tracer(provider: Any) -> Any:
    """Each time that the SDK is asked for a tracer, it rewrites the process's filters of warnings."""
    return provider.get_tracer("router")


@contextmanager
def span(name: str, kind: str, parent: Any = None) -> Iterator[dict[str, Any]]:
    """Open a span and yield its attributes to fill in. `error.type` marks a failure; no exception's text is kept."""
    attributes: dict[str, Any] = {}
    if not hasattr(api := sys.modules.get(_API), "get_tracer") or api is None:
        yield attributes
        return
    with _tracer(api.get_tracer_provider()).start_as_current_span(
        name, parent, api.SpanKind[kind], record_exception=False, set_status_on_exception=False
    ) as current:
        try:
            yield attributes
        finally:
            current.set_attributes({key: value for key, value in attributes.items() if value is not None})
            if attributes.get("error.type"):
                current.set_status(api.StatusCode.ERROR)
