"""What every page depends on: the person signed in, their role, the form's token, and the templates."""

import secrets
import textwrap
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote, urlencode

import jinja2
from fastapi import Depends, Form, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, RedirectResponse

from router.exact import exactjson
from router.facade.router import Router
from router.model.changes import change_groups, inferred_groups, summary_of
from router.model.errors import NotFound, RouterError
from router.model.identity import Identity, Role
from router.model.notes import visible
from router.server.access import AccessControl
from router.server.console import sessions
from router.server.console.forms import Submission, begin_submission, check_form
from router.server.console.state import SCRATCH_LIFETIME, StateStore
from router.server.console.wording import for_the_console
from router.server.problems import status_of

STAFF: tuple[Role, ...] = ("admin", "approver", "auditor")
FormText = Annotated[str, Form()]
Offset = Annotated[int, Query(ge=0, le=10**7)]
_MESSAGE, _LONGEST_MESSAGE, _COOKIE_BYTES = "router_message", 400, 1500
_LISTS = ("catalog", "review", "audit", "sync", "workflows/runs")
_MENU: tuple[tuple[str, str, tuple[Role, ...]], ...] = (
    ("catalog", "Catalog", STAFF),
    ("estate", "Estate", STAFF),
    ("workflows", "Workflows", STAFF),
    ("try", "Try", ("admin",)),
    ("onboard", "Onboard", ("admin",)),
    ("review", "Review", ("admin", "approver")),
    ("audit", "Audit", ("auditor",)),
    ("operations", "Operations", ("admin", "auditor")),
    ("sync", "Sync", STAFF),
    ("sparql", "SPARQL", STAFF),
)


def link(*segments: object, **query: object) -> str:
    """Return a page's URL. Ids contain slashes, so pass them in the query."""
    given = {name: value for name, value in query.items() if value not in (None, "")}
    path = "/".join([sessions.ROOT, *(quote(str(segment), safe="") for segment in segments)])
    return f"{path}?{urlencode(given, doseq=True, errors='replace')}" if given else path


def address_of(request: Request) -> str:
    """Return the path and query that were asked for."""
    return f"{request.url.path}?{request.url.query}".rstrip("?")


def attachment(file_name: str) -> dict[str, str]:
    """Return the header that makes a browser save a reply under this name."""
    return {"Content-Disposition": f'attachment; filename="{quote(file_name, safe="")}"'}


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals["link"] = link
_TEMPLATES.globals.update(change_groups=change_groups, inferred_groups=inferred_groups, summary_of=summary_of)
_TEMPLATES.filters["json"] = lambda value: visible(exactjson.text(value, indent=2))
_TEMPLATES.filters["visible"] = visible
_TEMPLATES.filters["for_the_console"] = for_the_console
_TEMPLATES.filters["number"] = "{:,}".format
_TEMPLATES.filters["time"] = lambda moment: f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S}"


def render(request: Request, template: str, values: Mapping[str, Any], *, status: int | None = None) -> Response:
    """Render a template with every value escaped. The status defaults to that of the `error` among the values.

    The page that answers a form is kept, and the browser is sent to fetch it, so that Back and Reload resend nothing.
    """
    identity, path = getattr(request.state, "identity", None), request.url.path.removeprefix(sessions.ROOT)
    visit: Visit | None = getattr(request.state, "visit", None)
    shared = {
        "identity": identity,
        "csrf": getattr(request.state, "csrf", ""),
        "once": secrets.token_hex(16),
        "environment": request.app.state.router.environment,
        "menu": [(name, label) for name, label, roles in _MENU if identity and identity.roles.intersection(roles)],
        "section": path.strip("/").partition("/")[0],
        "flash": _recall(request, _MESSAGE) if request.method == "GET" else "",
        "as_left": lambda url: _recall(request, _list_cookie(url)) or url,
    }
    page = _TEMPLATES.get_template(template).render({**shared, **values}).encode(errors="replace")
    error = values.get("error")
    status = status or (status_of(error) if error else 200)
    address = address_of(request)
    response: Response = HTMLResponse(page, status)
    if visit and request.method != "GET":
        # Without the database, the page itself is still the best answer.
        with suppress(RouterError):
            id = visit.scratch.save("page", {"html": page.decode(), "status": status, "once": shared["once"]})
            address = link("pages", id)
            response = visit.go("pages", id)
    if shared["flash"]:
        sessions.clear_cookie(response, _MESSAGE)
    if visit and status == 200 and (cookie := _list_cookie(request.url.path)):
        _remember(request, response, cookie, address, for_s=int(SCRATCH_LIFETIME.total_seconds()))
    return response


def redirect(request: Request, url: str, message: str) -> Response:
    """Send the browser to a page, which shows the message once."""
    response = RedirectResponse(url, 303)
    if message:
        _remember(request, response, _MESSAGE, textwrap.shorten(message, _LONGEST_MESSAGE), for_s=60)
    return response


def _list_cookie(path: str) -> str | None:
    """Name the cookie that remembers how a list was last filtered."""
    name = path.removeprefix(f"{sessions.ROOT}/")
    return f"router_list_{name.replace('/', '_')}" if name in _LISTS else None


def _remember(request: Request, response: Response, cookie: str, text: str, *, for_s: int) -> None:
    fitting = text if len(exactjson.dumps(text)) <= _COOKIE_BYTES else ""
    sessions.write_cookie(request, response, cookie, {"text": fitting, "csrf": request.state.csrf}, for_s=for_s)


def _recall(request: Request, cookie: str | None) -> str:
    """Return a cookie's text, unless another session wrote it."""
    values = sessions.read_cookie(request, cookie) if cookie else None
    return values["text"] if values and values["csrf"] == getattr(request.state, "csrf", None) else ""


@dataclass(frozen=True)
class Visit:
    """One request by someone who is signed in and has the role."""

    request: Request
    router: Router
    identity: Identity
    scratch: StateStore
    """This session's values, such as a conversation in Try."""
    submission: Submission | None = None

    @property
    def drafts(self) -> StateStore:
        """This person's drafts, which outlast the session."""
        return StateStore(self.scratch.services, self.identity.name, holds_drafts=True)

    def page(self, template: str, *, status: int | None = None, **values: Any) -> Response:
        return render(self.request, template, values, status=status)

    def go(self, *segments: object, message: str = "", **query: object) -> Response:
        """Redirect to a page, which shows `message` once. A repeat of the form is led there too."""
        url = link(*segments, **query)
        if self.submission:
            self.submission.answer(url, message)
        return redirect(self.request, url, message)


async def _closing_uploads(request: Request) -> AsyncIterator[None]:
    """FastAPI closes only the files of a form whose fields a route declares."""
    try:
        yield
    finally:
        await request.close()


def visiting(*roles: Role) -> Callable[..., AsyncIterator[Visit]]:
    """Return a dependency that requires a session with one of these roles, and a CSRF token on anything but GET."""

    async def visit(request: Request, _: Annotated[None, Depends(_closing_uploads)]) -> AsyncIterator[Visit]:
        access_control: AccessControl = request.app.state.access_control
        identity, csrf = await run_in_threadpool(sessions.current, request)
        request.state.identity, request.state.csrf = identity, csrf
        access_control.allow(identity, *roles)
        scratch, submission = StateStore(request.app.state.services, csrf), None
        if request.method != "GET":
            await check_form(request, csrf)
            submission = await begin_submission(request, scratch)
        request.state.visit = Visit(request, request.app.state.router, identity, scratch, submission)
        try:
            yield request.state.visit
        finally:
            if submission:
                await run_in_threadpool(submission.release)

    visit.roles = roles  # type: ignore[attr-defined]
    return visit


AnyStaff = Annotated[Visit, Depends(visiting(*STAFF))]
AsAdmin = Annotated[Visit, Depends(visiting("admin"))]
AsApprover = Annotated[Visit, Depends(visiting("approver"))]
AsAdminOrAuditor = Annotated[Visit, Depends(visiting("admin", "auditor"))]
AsReviewer = Annotated[Visit, Depends(visiting("admin", "approver"))]
AsAuditor = Annotated[Visit, Depends(visiting("auditor"))]


def kept_page(visit: AnyStaff, id: str) -> Response:
    """Show again the page that answered a form of this session."""
    if (kept := visit.scratch.read("page", id)) is None:
        hint = "The answer to a form is kept for an hour, and only for the session that sent it. Send the form again."
        raise NotFound("This page is no longer kept.", hint=hint)
    return HTMLResponse(kept["html"].replace(kept["once"], secrets.token_hex(16)), kept["status"])
