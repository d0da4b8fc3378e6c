"""What every page depends on: the person signed in, their role, the form's token, and the templates."""

import hmac
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from datetime import UTC
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote, urlencode

import jinja2
from fastapi import Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, RedirectResponse

from router.exact import exactjson
from router.facade.router import Router
from router.model.changes import change_groups, inferred_groups, summary_of
from router.model.errors import Denied
from router.model.identity import Identity, Role
from router.server.access import AccessControl
from router.server.console import sessions
from router.server.problems import status_of

STAFF: tuple[Role, ...] = ("admin", "approver", "auditor")
_MENU: tuple[tuple[str, str, tuple[Role, ...]], ...] = (
    ("catalog", "Catalog", STAFF),
    ("try", "Try", ("admin",)),
    ("onboard", "Onboard", ("admin",)),
    ("review", "Review", ("admin", "approver")),
    ("audit", "Audit", ("auditor",)),
    ("sync", "Sync", STAFF),
    ("sparql", "SPARQL", STAFF),
)


def link(*segments: object, **query: object) -> str:
    """Return a page's URL. Ids contain slashes, so pass them in the query."""
    given = {name: value for name, value in query.items() if value not in (None, "")}
    path = "/".join([sessions.ROOT, *(quote(str(segment), safe="") for segment in segments)])
    return f"{path}?{urlencode(given, doseq=True, errors='replace')}" if given else path


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals["link"] = link
_TEMPLATES.globals.update(change_groups=change_groups, inferred_groups=inferred_groups, summary_of=summary_of)
_TEMPLATES.filters["json"] = lambda value: exactjson.text(value, indent=2)
_TEMPLATES.filters["number"] = "{:,}".format
_TEMPLATES.filters["time"] = lambda moment: f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S}"


def render(request: Request, template: str, values: Mapping[str, Any], *, status: int | None = None) -> Response:
    """Render a template with every value escaped. The status defaults to that of the `error` among the values."""
    identity, path = getattr(request.state, "identity", None), request.url.path.removeprefix(sessions.ROOT)
    shared = {
        "identity": identity,
        "csrf": getattr(request.state, "csrf", ""),
        "environment": request.app.state.router.environment,
        "menu": [(name, label) for name, label, roles in _MENU if identity and identity.roles.intersection(roles)],
        "section": path.strip("/").partition("/")[0],
    }
    page = _TEMPLATES.get_template(template).render({**shared, **values})
    error = values.get("error")
    return HTMLResponse(page.encode(errors="replace"), status or (status_of(error) if error else 200))


@dataclass(frozen=True)
class Visit:
    """One request by someone who is signed in and has the role."""

    request: Request
    router: Router
    identity: Identity

    def page(self, template: str, *, status: int | None = None, **values: Any) -> Response:
        return render(self.request, template, values, status=status)

    def go(self, *segments: object, **query: object) -> Response:
        return RedirectResponse(link(*segments, **query), 303)


def visiting(*roles: Role) -> Callable[[Request], Awaitable[Visit]]:
    """Return a dependency that requires a session with one of these roles, and a CSRF token on anything but GET."""

    async def visit(request: Request) -> Visit:
        access_control: AccessControl = request.app.state.access_control
        identity, csrf = await run_in_threadpool(sessions.current, request)
        request.state.identity, request.state.csrf = identity, csrf
        access_control.allow(identity, *roles)
        if request.method != "GET":
            await check_form(request, csrf)
        return Visit(request, request.app.state.router, identity)

    visit.roles = roles  # type: ignore[attr-defined]
    return visit


async def check_form(request: Request, expected: str) -> None:
    given = (await request.form()).get("csrf")
    if not isinstance(given, str) or not hmac.compare_digest(given.encode(errors="replace"), expected.encode()):
        raise Denied("This form is out of date, or came from another site.", hint="Load the page again.")


AnyStaff = Annotated[Visit, Depends(visiting(*STAFF))]
AsAdmin = Annotated[Visit, Depends(visiting("admin"))]
AsApprover = Annotated[Visit, Depends(visiting("approver"))]
AsReconciler = Annotated[Visit, Depends(visiting("admin", "auditor"))]
AsReviewer = Annotated[Visit, Depends(visiting("admin", "approver"))]
AsAuditor = Annotated[Visit, Depends(visiting("auditor"))]
