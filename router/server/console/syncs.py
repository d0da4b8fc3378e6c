"""The history of syncs."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from router.server.console.pages import AnyStaff

routes = APIRouter(prefix="/sync")
_PAGE = 20


@routes.get("")
def history(visit: AnyStaff, offset: Annotated[int, Query(ge=0, le=10**6)] = 0) -> Response:
    reports = visit.router.sync_reports(limit=_PAGE + 1, offset=offset)
    return visit.page("sync.html", reports=reports[:_PAGE], more=offset + _PAGE if len(reports) > _PAGE else None)
