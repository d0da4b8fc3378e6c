"""Onboard: from a spec, or from the manifest in force, through a draft to a proposal."""

from dataclasses import dataclass, replace
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, Response
from starlette.datastructures import FormData, UploadFile

from router.admin.forms import text_of, texts_of
from router.facade.editing import ApiDraft
from router.model.errors import Conflict, InvalidArguments, NotFound, RouterError
from router.server.console.pages import AnyStaff, AsAdmin, Offset, Visit, attachment

routes = APIRouter(prefix="/onboard")
_LISTED, _CONTENT = "api draft", "api draft content"
_ENTRIES_SHOWN = 100


@dataclass(frozen=True)
class _Form:
    data: FormData

    def text(self, name: str) -> str:
        value = self.data.get(name)
        return value.replace("\r\n", "\n").removeprefix("\ufeff") if isinstance(value, str) else ""

    def added_to(self, draft: ApiDraft) -> ApiDraft:
        """Return the draft with the spec, URL and other files that were sent."""
        spec = self._files("spec")
        name, text = next(((name, text_of(data)) for name, data in spec.items()), ("", None))
        url = None if spec else self.text("url").strip()
        return draft.with_spec(text, url, file_name=name, files=texts_of(self._files("files")))

    def _files(self, name: str) -> dict[str, bytes]:
        sent = self.data.getlist(name)
        return {one.filename: one.file.read() for one in sent if isinstance(one, UploadFile) and one.filename}


async def _sent(visit: AsAdmin) -> _Form:
    """Read the form after the session is checked. FastAPI reads declared fields before, and these may be large."""
    return _Form(await visit.request.form())


Sent = Annotated[_Form, Depends(_sent)]


@routes.get("")
def start(visit: AsAdmin) -> Response:
    return _start_page(visit, "", ApiDraft())


@routes.post("")
def read(visit: AsAdmin, form: Sent) -> Response:
    editing, id = visit.router.editing, form.text("id")
    draft = replace(_load(visit, id) if id else ApiDraft(), name=form.text("name").strip())
    try:
        draft = form.added_to(draft)
        if api := form.text("new_spec_of"):
            draft = editing.edit(api).with_spec(draft.spec, draft.url, file_name=draft.file_name, files=draft.files)
        else:
            draft = editing.start(draft)
    except RouterError as error:
        # A browser cannot be handed a file back, so one that was read is kept.
        return _start_page(visit, _save(visit, id, draft) if draft.spec or id else "", draft, error)
    return visit.go("onboard", "draft", id=_save(visit, id, draft))


@routes.get("/edit")
def edit(visit: AsAdmin, name: str) -> Response:
    source = visit.router.editing.source(name)
    if not source.is_editable:
        return visit.page("onboard_elsewhere.html", name=name, source=source)
    return _editor(visit, "", visit.router.editing.edit(name))


@routes.get("/draft")
def show(visit: AsAdmin, id: str) -> Response:
    draft = _load(visit, id)
    return _editor(visit, id, draft) if draft.manifest or draft.base else _start_page(visit, id, draft)


@routes.post("/draft")
def change(visit: AsAdmin, form: Sent) -> Response:
    id, step, editing = form.text("id"), form.text("step"), visit.router.editing
    if step == "discard":
        _discard(visit, id)
        return visit.go("onboard", message="The draft is discarded.")
    draft = replace(_load(visit, id) if id else _unsaved_draft(visit, form), manifest=form.text("manifest"))
    id = _save(visit, id, draft)
    if step == "download":
        return Response(
            draft.manifest.encode(errors="replace"), media_type="application/yaml", headers=attachment("manifest.yaml")
        )
    sample = {name: form.text(name) for name in ("mapping", "reply", "inputs")}
    try:
        if (added := form.added_to(draft)) != draft:
            _save(visit, id, draft := added)
        if step == "submit":
            return _submit(visit, id, draft, form)
        if step == "map":
            return _editor(visit, id, draft, step, sample=sample, mapped=editing.try_mapping(draft, **sample))
    except RouterError as error:
        return _editor(visit, id, draft, step, sample=sample, error=error)
    if step == "inferred":
        return visit.go("onboard", "inferred", id=id)
    return visit.go("onboard", "draft", id=id, message="The draft is saved.")


@routes.get("/inferred")
def inferred(visit: AnyStaff, name: str = "", id: str = "", group: str = "", offset: Offset = 0) -> Response:
    editing, draft = visit.router.editing, _load(visit, id) if id else None
    entries = editing.preview(draft).inferred if draft else editing.inferred(name)
    groups = [entry.group for entry in entries]
    group = group if group in groups else next(iter(groups), "")
    return visit.page(
        "onboard_inferred.html",
        id=id,
        name=draft.name if draft else name,
        source=None if draft else editing.source(name),
        counts={one: groups.count(one) for one in dict.fromkeys(groups)},
        group=group,
        entries=[entry for entry in entries if entry.group == group][offset : offset + _ENTRIES_SHOWN],
        offset=offset,
        step=_ENTRIES_SHOWN,
    )


@routes.post("/inferred")
def decide(visit: AsAdmin, form: Sent) -> Response:
    id, editing, accept = form.text("id"), visit.router.editing, form.text("verdict") == "accept"
    draft = _load(visit, id) if id else editing.edit(form.text("name"))
    draft = editing.decide(draft, [str(one) for one in form.data.getlist("entry")], accept=accept)
    message = f"{'Accepted' if accept else 'Switched off'} in this draft. It takes effect once the draft is published."
    return visit.go("onboard", "draft", id=_save(visit, id, draft), message=message)


def _submit(visit: Visit, id: str, draft: ApiDraft, form: _Form) -> Response:
    report = visit.router.editing.submit(
        draft, seen=form.text("seen"), without_files=bool(form.text("without_files")), actor=visit.identity.name
    )
    # A draft outlasts its proposal, so that a rejected one can be corrected.
    if report.proposal:
        _save(visit, id, draft, proposal=report.proposal)
    else:
        _discard(visit, id)
    return visit.page("onboard_done.html", report=report, is_edit=bool(draft.base))


def _start_page(visit: Visit, id: str, draft: ApiDraft, error: RouterError | None = None) -> Response:
    listed = []
    for key, row in visit.drafts.all(_LISTED).items():
        state = visit.router.review.state(row["proposal"]) if row["proposal"] else "draft"
        if state != "approved" and key != id:
            listed.append(row | {"id": key, "state": state})
    taken = error.details.get("api") if isinstance(error, Conflict) else None
    return visit.page("onboard.html", id=id, draft=draft, drafts=listed, error=error, taken=taken)


def _editor(
    visit: Visit, id: str, draft: ApiDraft, step: str = "", *, error: RouterError | None = None, **tried: Any
) -> Response:
    preview = visit.router.editing.preview(draft)
    values = {"sample": dict.fromkeys(("mapping", "reply", "inputs"), ""), "mapped": None, **tried}
    # The preview gives a manifest's errors again, with their lines.
    is_repeated = error and not preview.checked.ok and error.code in ("invalid_spec", "conflict")
    values["error"], status = None if is_repeated else error, 400 if step and not preview.checked.ok else None
    return visit.page("onboard_draft.html", status=status, id=id, draft=draft, step=step, preview=preview, **values)


def _unsaved_draft(visit: Visit, form: _Form) -> ApiDraft:
    """Return the draft of an edit that has not been saved yet, as of the version that its page showed."""
    if not (base := form.text("base")[:9]).isdecimal():
        raise InvalidArguments("The form names no draft.", hint="Open the draft again from Onboard.")
    return replace(visit.router.editing.edit(form.text("name")), base=int(base))


def _load(visit: Visit, id: str) -> ApiDraft:
    row = visit.drafts.read(_LISTED, id)
    if (content := row and visit.drafts.read(_CONTENT, row["content"])) is None:
        hint = "A draft is its author's alone, and is kept until it is published, discarded or 30 days old."
        raise NotFound("There is no such draft.", hint=hint)
    return msgspec.convert(content, ApiDraft)


def _save(visit: Visit, id: str, draft: ApiDraft, proposal: str | None = None) -> str:
    """Store a draft and its row in the list separately, so that listing drafts does not decrypt every spec."""
    row = visit.drafts.read(_LISTED, id)
    content = visit.drafts.save(_CONTENT, msgspec.to_builtins(draft), row and row["content"])
    line = {"name": draft.name or draft.file_name, "base": draft.base, "proposal": proposal, "content": content}
    return visit.drafts.save(_LISTED, line, id)


def _discard(visit: Visit, id: str) -> None:
    if row := visit.drafts.read(_LISTED, id):
        visit.drafts.delete(_LISTED, id)
        visit.drafts.delete(_CONTENT, row["content"])
