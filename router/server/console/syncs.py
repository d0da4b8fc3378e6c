"""Sync: what each run found, why it was published or held, and what has become of it."""

from dataclasses import replace

from fastapi import APIRouter, Response

from router.model.errors import NotFound
from router.server.console.pages import AnyStaff, Offset

routes = APIRouter(prefix="/sync")
_PAGE = 20


@routes.get("")
def history(visit: AnyStaff, offset: Offset = 0) -> Response:
    reports = visit.router.sync_reports(limit=_PAGE + 1, offset=offset)
    runs = [(report, visit.router.sync_outcomes(report)) for report in reports[:_PAGE]]
    return visit.page("sync.html", runs=runs, offset=offset, size=_PAGE, more=len(reports) > _PAGE)


@routes.get("/{report_id}")
def change(visit: AnyStaff, report_id: str, api: str = "") -> Response:
    for report in visit.router.sync_reports(id=report_id):
        chosen = replace(report, sources=tuple(source for source in report.sources if source.api == api))
        for outcome in visit.router.sync_outcomes(chosen, with_changes=True):
            return visit.page("sync_change.html", report=report, outcome=outcome)
    raise NotFound("No sync found such a change.", hint="Choose one under Sync.")
