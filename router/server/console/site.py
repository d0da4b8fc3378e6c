"""The console as one application, mounted at /console."""

from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from router.model.errors import InvalidArguments, NotFound, RouterError, Unauthenticated
from router.server.console import (
    audit,
    catalog,
    estate,
    onboarding,
    operations,
    queries,
    review,
    sign_in,
    syncs,
    trying,
    versions,
    workflows,
)
from router.server.console.forms import AlreadyAnswered
from router.server.console.pages import address_of, kept_page, link, redirect, render

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; frame-ancestors 'none'; "
        "base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


def create_console(server: FastAPI) -> FastAPI:
    app = FastAPI(
        openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False}
    )
    app.state = server.state
    for module in (
        sign_in,
        catalog,
        versions,
        estate,
        workflows,
        trying,
        onboarding,
        operations,
        review,
        audit,
        queries,
        syncs,
    ):
        app.include_router(module.routes)
    app.add_api_route("/", lambda: RedirectResponse(link("catalog")))
    app.add_api_route("/pages/{id}", kept_page)
    app.mount("/static", StaticFiles(directory=Path(__file__).parent / "static"))
    for kind in (RouterError, AlreadyAnswered, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _error_page)
    app.add_middleware(_SecurityHeaders)
    return app


def _error_page(request: Request, error: Exception) -> Response:
    if isinstance(error, AlreadyAnswered):
        return redirect(request, error.url, error.message)
    if isinstance(error, Unauthenticated):
        back = address_of(request) if request.method == "GET" else None
        return RedirectResponse(link("sign-in", next=back), 303)
    if isinstance(error, HTTPException):
        kind = NotFound if error.status_code == 404 else InvalidArguments
        shown = kind(
            "There is no such page." if kind is NotFound else f"{error.detail}.", hint="Choose one from the menu."
        )
        return render(request, "error.html", {"error": shown}, status=error.status_code)
    if not isinstance(error, RouterError):
        error = InvalidArguments("A field is missing, or holds something unexpected.", hint="Go back and correct it.")
    return render(request, "error.html", {"error": error})


class _SecurityHeaders:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers["Cache-Control"] = "no-cache" if "etag" in headers else "no-store"
            await send(message)

        await self._app(scope, receive, with_headers)
