"""MCP over HTTP."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI


def install(app: FastAPI) -> None:
    """Serve /mcp."""


@asynccontextmanager
async def running(app: FastAPI) -> AsyncIterator[None]:
    yield
