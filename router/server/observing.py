"""Probes, metrics, spans and the access log."""

import logging
import time
from http import HTTPMethod
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Response
from opentelemetry import trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client import generate_latest as exposition
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from router.model.errors import Draining, InternalError
from router.model.results import Attempt
from router.runtime import tracing
from router.server.access import Staff
from router.server.gauges import DeploymentGauges
from router.server.guards import PROBES
from router.server.problems import problem
from router.server.readiness import Readiness

_log = logging.getLogger("router.server")
_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)


class Metrics:
    """The Prometheus metrics. No label is text that a caller chose."""

    def __init__(self, shared: Path | None) -> None:
        """Workers count in files in the `shared` folder, so that any of them can answer a scrape with the sums."""
        self.registry = CollectorRegistry()
        own: dict[str, Any] = {"namespace": "router", "registry": None if shared else self.registry}
        timed: dict[str, Any] = own | {"buckets": _BUCKETS}
        if shared:
            MultiProcessCollector(self.registry, str(shared))  # type: ignore[no-untyped-call]
        else:
            ProcessCollector(registry=self.registry)
        self.in_flight = Gauge("requests_in_flight", "Requests being served.", multiprocess_mode="livesum", **own)
        self._requests = Counter("requests", "Requests answered.", ["method", "route", "status"], **own)
        self._request_s = Histogram("request_seconds", "Time to answer.", ["route"], **timed)
        self._calls = Counter("calls", "Attempts at providers.", ["api", "outcome"], **own)
        # One series of buckets for each of thousands of APIs would swamp a scrape.
        self._call_s = Histogram("call_seconds", "Time that providers took.", **timed)
        self._api_s = Counter("api_seconds", "Time that each provider took.", ["api"], **own)

    def request(self, method: str, route: str, status: int, seconds: float) -> None:
        self._requests.labels(method, route, status).inc()
        self._request_s.labels(route).observe(seconds)

    def attempt(self, api: str, attempt: Attempt) -> None:
        self._calls.labels(api, attempt.outcome).inc()
        if attempt.latency_ms is not None:
            self._call_s.observe(attempt.latency_ms / 1000)
            self._api_s.labels(api).inc(attempt.latency_ms / 1000)


class Observer:
    """Middleware that traces, counts and logs requests by route template, since a URL may hold personal values."""

    def __init__(self, app: ASGIApp, metrics: Metrics, readiness: Readiness) -> None:
        self._app = app
        self._metrics = metrics
        self._readiness = readiness

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in PROBES:
            await self._app(scope, receive, send)
            return
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "OTHER"
        started = time.monotonic()
        parent = TraceContextTextMapPropagator().extract({"traceparent": Headers(scope=scope).get("traceparent", "")})
        with tracing.span(method, "SERVER", parent) as attributes:
            status = await self._serve(scope, receive, send)
            route, seconds = _route(scope), time.monotonic() - started
            trace.get_current_span().update_name(f"{method} {route}")
            attributes |= {"http.request.method": method, "http.route": route, "http.response.status_code": status}
            attributes["error.type"] = str(status) if status >= 500 else None
            self._metrics.request(method, route, status, seconds)
            facts = {"method": method, "route": route, "status": status, "duration_ms": round(seconds * 1000, 1)}
            _log.getChild("requests").info("%s %s %d", method, route, status, extra={"facts": facts})

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> int:
        status = 0

        async def observed_send(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                if self._readiness.stopping:
                    # A balancer moves only new connections to another replica.
                    MutableHeaders(scope=message)["Connection"] = "close"
            await send(message)

        # MCP's idle stream never ends by itself, so a drain must not wait for it.
        counts = (scope["method"], scope["path"]) != ("GET", "/mcp")
        self._readiness.in_flight += counts
        self._metrics.in_flight.set(self._readiness.in_flight)
        try:
            if self._readiness.draining:
                await problem(Draining("This replica is stopping.", retry_after_s=1), 503)(
                    scope, receive, observed_send
                )
            else:
                await self._app(scope, receive, observed_send)
        except ClientDisconnect:
            pass
        except Exception:
            _log.exception("A request failed unexpectedly.")
            if not status:
                error = InternalError("The server failed unexpectedly.", trace_id=tracing.trace_id())
                await problem(error, 500)(scope, receive, observed_send)
        finally:
            self._readiness.in_flight -= counts
            self._metrics.in_flight.set(self._readiness.in_flight)
        return status or 499


def _route(scope: Scope) -> str:
    """Return the route's template. FastAPI sets none for a Starlette route, so a fixed path is used as it is."""
    plain = "endpoint" in scope and not scope.get("path_params") and "app_root_path" not in scope
    return str(getattr(scope.get("route"), "path", scope["path"] if plain else "other"))


def install(app: FastAPI, shared_metrics: Path | None) -> None:
    """Serve /healthz, /readyz and /metrics, and observe every request."""
    readiness: Readiness = app.state.readiness
    metrics = Metrics(shared_metrics)
    metrics.registry.register(DeploymentGauges(app.state.services))
    app.state.services.gateway.watchers.append(metrics.attempt)
    app.add_middleware(Observer, metrics=metrics, readiness=readiness)

    @app.api_route("/healthz", methods=["GET", "HEAD"], include_in_schema=False)
    async def healthz() -> Response:
        return Response()

    @app.api_route("/readyz", methods=["GET", "HEAD"], include_in_schema=False)
    async def readyz() -> Response:
        return Response(status_code=200 if readiness.ready else 503)

    @app.get("/metrics", include_in_schema=False)
    def scrape(_: Staff) -> Response:
        return Response(exposition(metrics.registry), media_type=CONTENT_TYPE_LATEST)
