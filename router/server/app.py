"""The web application."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

from anyio import to_thread
from fastapi import FastAPI
from fastapi.responses import RedirectResponse

from router.facade.router import Router, services_of
from router.server import catalog_file, mcp_http, observing, problems, sparql
from router.server.access import AccessControl
from router.server.console import create_console
from router.server.guards import Guards
from router.server.readiness import Readiness
from router.server.rest import audit, catalog, conversations, oversight, tools


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    # A call holds a thread for as long as its provider takes.
    settings = app.state.services.settings
    threads = settings.server.threads
    if "threads" not in settings.server.model_fields_set:
        # Some are left for other requests while one API uses all its connections.
        threads = max(threads, settings.gateway.connections + 100)
    to_thread.current_default_thread_limiter().total_tokens = threads
    # MCP's calls run in the loop's own pool, which by default has a few threads more than the host has cores.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(threads, "router-mcp"))
    with app.state.readiness.monitoring(), app.state.services.delivering_events():
        async with mcp_http.running(app):
            yield


def create_app(router: Router, *, shared_metrics: Path | None = None) -> FastAPI:
    # FastAPI's pages of documentation load scripts from another host.
    app = FastAPI(
        title="kg-api-router",
        version=version("kg-api-router"),
        docs_url=None,
        redoc_url=None,
        lifespan=_lifespan,
        # Its own spans and logs would hold query strings and the text of exceptions.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    services = services_of(router)
    app.state.router = router
    app.state.services = services
    app.state.access_control = AccessControl(services, router.keys)
    app.state.readiness = Readiness(services)
    problems.install(app)
    for module in (tools, conversations, catalog, oversight, audit, sparql, catalog_file):
        app.include_router(module.routes)
    mcp_http.install(app)
    app.mount("/console", create_console(app))
    app.add_api_route("/", lambda: RedirectResponse("/console/catalog"), include_in_schema=False)
    app.add_middleware(Guards, settings=services.settings.server)
    observing.install(app, shared_metrics)
    return app
