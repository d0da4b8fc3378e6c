"""Putting the page together: proving its records, revealing what was asked for, rendering and signing."""

import hashlib
import time
from base64 import b64encode
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from importlib import resources
from typing import Any

from jinja2 import Environment, StrictUndefined, Template
from markupsafe import Markup

from router.audit import AuditLog, Record, bundles, excerpts
from router.catalog import Catalog
from router.compliance import story
from router.compliance.evidence import files, paths, previews
from router.compliance.evidence.files import RecordedFile
from router.compliance.evidence.subjects import Subject, by_call
from router.compliance.listing import Revealer
from router.compliance.story import CallHistory
from router.config.settings import DEV
from router.exact import exactjson
from router.model.errors import InvalidPolicy, NotFound
from router.model.notes import visible
from router.policy import Policy

_WAITS = ("approval", "confirmation")
_MOST_PICTURES = 40
_MOST_VALUE_CHARS = 20_000
_MOST_ATTACHED_BYTES = 20_000_000
_MOST_PREVIEWS, _PREVIEW_S, _ALL_PREVIEWS_S = 20, 15, 60


@dataclass(frozen=True)
class _Rule:
    name: str
    revision: int
    place: str | None
    text: str | None


@dataclass(frozen=True)
class _Result:
    operation: str | None
    text: str


@dataclass(frozen=True)
class _ShownFile:
    file: RecordedFile
    extension: str | None
    preview: previews.Preview | None
    is_attached: bool


def make_page(
    subject: Subject, audit: AuditLog, history: CallHistory, catalog: Catalog, revealer: Revealer | None, now: datetime
) -> bytes:
    """Return the signed page. Only with a `revealer` does it have personal values and files."""
    proof = excerpts.prove(audit, history.database, subject.records, now)
    records: Sequence[Record] = sorted(subject.records, key=lambda record: (record.at, proof.positions[record.id]))
    if not any(record.commitment for record in records):
        revealer = None
    if revealer:
        revealed = list(revealer.reveal(records))
        records, found = revealed, files.with_contents(audit, history.database, revealed)
    else:
        found = files.received(records)
    told, calls, signer = story.tell(records), by_call(records), proof.signer
    style = _resource("page.css")
    page = _template().render(
        subject=subject,
        story=told,
        records=records,
        code_runs={record.id for record in records if record.details.get("tool") == "run_code"},
        chapters=history.with_expiry(told.chapters, records, now),
        results=dict(_results(list(calls.values()))),
        pictures=[(call[0], paths.picture(call, records)) for call in list(calls.values())[:_MOST_PICTURES]],
        decisions=_decisions(records),
        rules=list(_rules(records, catalog)),
        files=list(_shown(found)),
        revealer=revealer,
        has_archives=bool(audit.archives.notice()),
        made_at=now,
        signer=signer,
        positions=proof.positions,
        proof=Markup(bundles.embedded(str(subject), now, proof.excerpts)),
        style=Markup(style),
        style_hash=_base64(hashlib.sha256(style.encode()).digest()),
    )
    return bundles.signed_page(signer, page.encode())


def _results(calls: Sequence[Sequence[Record]]) -> Iterator[tuple[str, _Result]]:
    """Yield how each call ended, with the id of its last record.

    A call that waited for a person sent nothing itself, but a later call may have.
    """
    waits = [{record.details.get(name) for record in call for name in _WAITS} - {None} for call in calls]
    latest = {wait: call for call, ids in zip(calls, waits, strict=True) for wait in ids}
    for call, ids in zip(calls, waits, strict=True):
        was_resumed = any(latest[wait] is not call for wait in ids)
        acted = any(record.kind in ("intent", "workflow") for record in call)
        text = "waited for a person, and was then resumed" if was_resumed and not acted else None
        operation = next((record.operation for record in reversed(call) if record.operation), None)
        yield call[-1].id, _Result(operation, text or story.result_of(call))


def _decisions(records: Sequence[Record]) -> list[tuple[str, int | None, str, str]]:
    """List each distinct decision of policy: the operation, the revision, the verdict and its reason."""
    return list(
        dict.fromkeys(
            (operation, record.revision, decision["verdict"], decision["reason"])
            for record in records
            for operation, decision in record.details.get("decisions", {}).items()
        )
    )


def _rules(records: Sequence[Record], catalog: Catalog) -> Iterator[_Rule]:
    """Yield each rule that decided a call or admitted an approver, as it stood at that revision."""
    named: dict[int, dict[str, None]] = {}
    for record in records:
        deciding = [record.details] if record.kind == "approval" else record.details.get("decisions", {}).values()
        for name in (name for decision in deciding for name in decision.get("rules", ())):
            named.setdefault(record.revision or 0, {})[name] = None
    for revision, names in named.items():
        try:
            # Where no policy was ever loaded, only the starter rule of `dev` can have been named.
            stood = {rule.name: rule for rule in Policy(catalog.at(revision).policies(), DEV).rules}
        except (NotFound, InvalidPolicy):
            stood = {}
        for name in names:
            rule = stood.get(name)
            yield _Rule(name, revision, rule.place if rule else None, rule.text if rule else None)


def _shown(found: Sequence[RecordedFile]) -> Iterator[_ShownFile]:
    room, deadline = _MOST_ATTACHED_BYTES, time.monotonic() + _ALL_PREVIEWS_S
    drawn: dict[str, previews.Preview | None] = {}
    for file in found:
        content = file.content or b""
        extension, left_s = previews.extension_of(content), deadline - time.monotonic()
        if extension and file.sha256 not in drawn and len(drawn) < _MOST_PREVIEWS and left_s > 0:
            drawn[file.sha256] = previews.preview_of(content, min(left_s, _PREVIEW_S))
        is_attached = 0 < len(content) <= room
        room -= len(content) if is_attached else 0
        yield _ShownFile(file, extension, drawn.get(file.sha256) if content else None, is_attached)


@cache
def _template() -> Template:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, finalize=_printable
    )
    environment.filters |= {"base64": _base64, "value": _value, "tone": paths.tone_of, "time": "{:%F %T} UTC".format}
    return environment.from_string(_resource("page.html"), {"picture_width": paths.WIDTH})


def _resource(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def _printable(value: Any) -> Any:
    """Spell out invisible characters, so that no value can hide or reorder the text around it."""
    if isinstance(value, Markup):
        return value
    return visible(str(value).replace("\r\n", "\n").replace("\r", "\n"))


def _base64(content: bytes) -> Markup:
    return Markup(b64encode(content).decode())


def _value(value: Any) -> str:
    text = value if isinstance(value, str) else exactjson.text(value, indent=2)
    more = len(text) - _MOST_VALUE_CHARS
    return f"{text[:_MOST_VALUE_CHARS]}\n[{more:,} more characters are left out.]" if more > 0 else text
