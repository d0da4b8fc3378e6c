"""Operations: suspensions, the totals that have been used, and the delivery of events."""

from itertools import groupby
from operator import attrgetter
from typing import Annotated

from fastapi import APIRouter, Form, Response

from router.model.errors import RouterError
from router.model.governance import Suspendable
from router.server.console.pages import AsAdmin, AsAdminOrAuditor, FormText, Visit

routes = APIRouter(prefix="/operations")
Kind = Annotated[Suspendable, Form()]


@routes.get("")
def suspensions(visit: AsAdminOrAuditor) -> Response:
    return _suspensions(visit)


@routes.post("/suspend")
def suspend(visit: AsAdmin, kind: Kind, name: FormText = "", reason: FormText = "") -> Response:
    name, before = name.strip(), visit.router.suspensions.list()
    try:
        visit.router.suspensions.add(kind, name, reason=reason, actor=visit.identity.name)
    except RouterError as error:
        return _suspensions(visit, error, kind=kind, name=name, reason=reason)
    is_new = visit.router.suspensions.list() != before
    return visit.go("operations", message=f"{name} {'is suspended' if is_new else 'was suspended already'}.")


@routes.post("/lift")
def lift(visit: AsAdmin, kind: Kind, name: FormText = "") -> Response:
    try:
        visit.router.suspensions.lift(kind, name, actor=visit.identity.name)
    except RouterError as error:
        return _suspensions(visit, error)
    return visit.go("operations", message=f"The suspension of {name} is lifted.")


@routes.get("/totals")
def totals(visit: AsAdminOrAuditor) -> Response:
    return _totals(visit, "")


@routes.post("/totals")
def totals_of(visit: AsAdminOrAuditor, name: FormText = "") -> Response:
    """The name is posted, since a payee's account must stay out of addresses and their logs."""
    return _totals(visit, name.strip())


@routes.get("/events")
def events(visit: AsAdminOrAuditor) -> Response:
    return _events(visit)


@routes.post("/events/deliver")
def deliver(visit: AsAdmin) -> Response:
    failing = ", ".join(one.name for one in visit.router.events.deliver() if one.state == "failing")
    message = f"Delivery still fails for {failing}." if failing else "Delivery has run."
    return visit.go("operations", "events", message=message)


@routes.post("/events/skip")
def skip(
    visit: AsAdmin, name: FormText = "", reason: FormText = "", everything: Annotated[bool, Form()] = False
) -> Response:
    try:
        visit.router.events.skip(name, reason=reason, everything=everything, actor=visit.identity.name)
    except RouterError as error:
        return _events(visit, error)
    skipped = "all that waited" if everything else "the failing event"
    return visit.go("operations", "events", message=f"Skipped {skipped} for {name}.")


def _suspensions(visit: Visit, error: RouterError | None = None, **typed: str) -> Response:
    return visit.page("operations.html", suspensions=visit.router.suspensions.list(), error=error, typed=typed)


def _totals(visit: Visit, name: str) -> Response:
    by_total = groupby(visit.router.limits.used(name or None), attrgetter("limit", "per", "api", "beyond"))
    return visit.page("operations_totals.html", totals=[list(uses) for _, uses in by_total], name=name)


def _events(visit: Visit, error: RouterError | None = None) -> Response:
    return visit.page("operations_events.html", destinations=visit.router.events.status(), error=error)
