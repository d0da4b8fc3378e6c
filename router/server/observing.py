"""Probes, metrics, spans and the access log."""

from fastapi import FastAPI


def install(app: FastAPI) -> None:
    """Serve /healthz, /readyz and /metrics, and observe every request."""
