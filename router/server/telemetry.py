"""Where a serving process sends its logs and spans."""

import json
import logging
import os
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from importlib.metadata import entry_points

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from router.runtime import tracing

_log = logging.getLogger("router.server")


class JsonLines(logging.Formatter):
    """Formats logs as JSON. An exception's text and a library's arguments may quote a request, so are left out."""

    def format(self, record: logging.LogRecord) -> str:
        ours = record.name.partition(".")[0] == "router"
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage() if ours else _template(record),
            "trace_id": tracing.trace_id(),
            **getattr(record, "facts", {}),
        }
        if record.exc_info and record.exc_info[0]:
            frames = traceback.walk_tb(record.exc_info[2])
            line["exception"] = record.exc_info[0].__name__
            line["stack"] = [f"{at.f_code.co_filename}:{number} {at.f_code.co_name}" for at, number in frames]
        return json.dumps({name: value for name, value in line.items() if value is not None})


def _template(record: logging.LogRecord) -> str:
    """Without arguments, the values may be in the text already; its place in the source says enough."""
    return str(record.msg) if record.args else f"{record.module}:{record.lineno} {record.funcName}"


@contextmanager
def json_logs() -> Iterator[None]:
    """Log JSON to standard error while the block runs: the router's own notices, and the warnings of libraries."""
    root, own, handler = logging.getLogger(), logging.getLogger("router"), logging.StreamHandler()
    handler.setFormatter(JsonLines())
    before = root.handlers, root.level, own.handlers, own.level
    root.handlers, own.handlers = [handler], []
    root.setLevel(logging.WARNING)
    own.setLevel(logging.INFO)
    try:
        yield
    finally:
        root.handlers, own.handlers = before[0], before[2]
        root.setLevel(before[1])
        own.setLevel(before[3])


@contextmanager
def spans() -> Iterator[None]:
    """Give each request a trace, and export as the OTEL_ variables say. A provider that is set already stays."""
    with ExitStack() as stack:
        if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            resource = Resource.create()
            if str(resource.attributes["service.name"]).startswith("unknown_service"):
                resource = resource.merge(Resource({"service.name": "kg-api-router"}))
            provider = TracerProvider(resource=resource, shutdown_on_exit=False)
            stack.callback(provider.shutdown)
            for name in _exporters():
                if found := entry_points(group="opentelemetry_traces_exporter", name=name):
                    provider.add_span_processor(BatchSpanProcessor(found[name].load()()))
                else:
                    _log.warning("The span exporter %s is not installed. Try opentelemetry-exporter-otlp.", name)
            trace.set_tracer_provider(provider)
        yield


def _exporters() -> list[str]:
    def otlp(name: str) -> str | None:
        return os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}")

    names = os.environ.get("OTEL_TRACES_EXPORTER") or ("otlp" if otlp("ENDPOINT") else "none")
    protocol = "otlp_proto_grpc" if otlp("PROTOCOL") == "grpc" else "otlp_proto_http"
    return [protocol if name == "otlp" else name for name in map(str.strip, names.split(",")) if name != "none"]
