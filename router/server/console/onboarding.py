"""Onboard: from a spec to a proposal. All that a step needs comes with its form."""

from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Form, Response, UploadFile

from router.admin.forms import text_of
from router.facade.submissions import Mapped
from router.model.errors import RouterError
from router.server.console.pages import AsAdmin, Visit

routes = APIRouter(prefix="/onboard")
Text = Annotated[str, Form()]
Parts = Annotated[list[str] | None, Form()]


@dataclass
class _DraftForm:
    manifest: Text = ""
    carried: Parts = None
    url: Text = ""
    mapping: Text = ""
    reply: Text = ""
    inputs: Text = ""

    def __post_init__(self) -> None:
        self.manifest = self.manifest.replace("\r\n", "\n").removeprefix("\ufeff")

    def given(self, visit: Visit) -> tuple[str, str | None, str | None]:
        return self.manifest, visit.router.submissions.unpack(self.carried) if self.carried else None, self.url or None


@routes.get("")
def start(visit: AsAdmin) -> Response:
    return visit.page("onboard.html", name="", url="", carried=None, file_name="", error=None)


@routes.post("")
def read(
    visit: AsAdmin,
    spec: UploadFile | None = None,
    url: Text = "",
    name: Text = "",
    carried: Parts = None,
    file_name: Text = "",
) -> Response:
    submissions, url, text = visit.router.submissions, url.strip(), None
    try:
        # A browser cannot be handed a file back, so one that was read goes with the form after an error.
        kept, carried = carried, None
        if spec and spec.filename:
            text, file_name = text_of(spec.file.read()), spec.filename
        elif kept and not url:
            text = submissions.unpack(kept)
        carried = submissions.pack(text) if text else None
        manifest = submissions.draft(text, url or None, name.strip() or None, file_name=file_name)
    except RouterError as error:
        return visit.page("onboard.html", name=name, url=url, carried=carried, file_name=file_name, error=error)
    return _editor(visit, _DraftForm(manifest=manifest, carried=carried, url=url))


@routes.post("/draft")
def edit(
    visit: AsAdmin,
    form: Annotated[_DraftForm, Depends()],
    step: Annotated[Literal["check", "map", "submit", "download"], Form()] = "check",
) -> Response:
    if step == "download":
        headers = {"Content-Disposition": 'attachment; filename="manifest.yaml"'}
        return Response(form.manifest.encode(errors="replace"), media_type="application/yaml", headers=headers)
    submissions, given = visit.router.submissions, form.given(visit)
    try:
        if step == "submit":
            return visit.page("onboard_done.html", report=submissions.submit(*given, actor=visit.identity.name))
        if step == "map":
            mapped = submissions.try_mapping(*given, mapping=form.mapping, reply=form.reply, inputs=form.inputs)
            return _editor(visit, form, step, mapped=mapped)
    except RouterError as error:
        return _editor(visit, form, step, error=error)
    return _editor(visit, form, step)


def _editor(
    visit: Visit,
    form: _DraftForm,
    step: str = "read",
    *,
    mapped: Mapped | None = None,
    error: RouterError | None = None,
) -> Response:
    checked = visit.router.submissions.check(*form.given(visit))
    status = None if checked.ok else 400
    # The check gives a manifest's errors again, with their lines.
    values = {"work": form, "step": step, "checked": checked, "mapped": mapped, "error": error if checked.ok else None}
    return visit.page("onboard_draft.html", status=status, **values)
