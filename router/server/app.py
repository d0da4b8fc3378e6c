"""The web application."""

from importlib.metadata import version

from fastapi import FastAPI

from router.facade.router import Router
from router.server import mcp_http, observing, problems, sparql
from router.server.access import Doorkeeper
from router.server.guards import Guards
from router.server.rest import audit, catalog, oversight, tools


def create_app(router: Router) -> FastAPI:
    # FastAPI's pages of documentation load scripts from another host.
    app = FastAPI(
        title="kg-api-router",
        version=version("kg-api-router"),
        docs_url=None,
        redoc_url=None,
        lifespan=mcp_http.running,
    )
    app.state.router, app.state.doorkeeper = router, Doorkeeper(router)
    problems.install(app)
    for module in (tools, catalog, oversight, audit, sparql):
        app.include_router(module.routes)
    mcp_http.install(app)
    app.add_middleware(Guards, settings=router._services.settings.server)
    observing.install(app)
    return app
