"""Says where a served API comes from, and so where it is changed."""

from dataclasses import dataclass
from typing import Literal

from sqlalchemy import select

from router.catalog import Version
from router.config.access import is_url
from router.ingest.load import tracking
from router.ingest.load.reader import is_below, shown
from router.ingest.load.tracking import APPLIED, SUBMITTED
from router.ingest.load.uploads import UPLOADS
from router.ingest.publish.onboarding import Ingester
from router.store.tables import revisions


@dataclass(frozen=True, kw_only=True)
class ApiSource:
    """Where a served API was read."""

    kind: Literal["upload", "url", "file", "folder", "checkout"]
    """A `url` is a spec's, and a submission may fetch it. A `file` is any other one source that a sync reads."""
    location: str = ""
    commit: str | None = None

    @property
    def is_editable(self) -> bool:
        """Whether a submission may take its place. The APIs of a folder or a checkout are changed only there."""
        return self.kind not in ("folder", "checkout")

    @property
    def advice(self) -> str:
        """Where to change it, or what submitting a change does to its source."""
        commit = f" at the commit {self.commit}" if self.commit else ""
        return {
            "upload": "",
            "url": f"Its spec is read from {self.location}, now and at every sync.",
            "file": f"A sync reads it from {self.location}. Change it there to keep that: an edit here ends the sync.",
            "folder": f"It comes from a folder. Change {self.location}, and the next sync brings the change in.",
            "checkout": f"It comes from git{commit}. Change {self.location} there: the next apply undoes other edits.",
        }[self.kind]


def source_of(ingester: Ingester, version: Version) -> ApiSource:
    with ingester.database.read() as connection:
        tracked = tracking.by_api(tracking.load(connection).values()).get(version.api)
        either = revisions.c.note.startswith("apply ") | (revisions.c.note == f"submit {version.api}")
        query = select(revisions.c.note, revisions.c.commit).where(either).order_by(revisions.c.number.desc())
        last = connection.execute(query.limit(1)).first()
    applied = last if last and last.note.startswith("apply ") else None
    # An upload that equals an earlier version is served as that version, whose source may be a file.
    is_upload = version.source.startswith(SUBMITTED) or (last and not applied)
    if tracked is None and is_upload:
        return ApiSource(kind="upload")
    if tracked is None or tracked.location.startswith(APPLIED):
        return ApiSource(kind="checkout", location=shown(version.source), commit=applied.commit if applied else None)
    if tracked.folder:
        return ApiSource(kind="folder", location=shown(tracked.location))
    if url := followed_url(ingester, version, tracked):
        return ApiSource(kind="url", location=shown(url))
    return ApiSource(kind="file", location=shown(tracked.url or tracked.location))


def followed_url(ingester: Ingester, version: Version, tracked: tracking.TrackedSource | None = None) -> str | None:
    """Return the URL of a served API's spec, if a sync can still read it after an edit. It is never a manifest's."""
    if tracked is None:
        with ingester.database.read() as connection:
            tracked = tracking.by_api(tracking.load(connection).values()).get(version.api)
    if tracked is None:
        return None
    spec = version.manifest.spec
    url = (tracked.url or spec) if tracked.manifest else spec if spec in (tracked.url, tracked.location) else ""
    allowed = ingester.settings.server.allowed_spec_urls
    return url if is_url(url) and not url.startswith(UPLOADS) and any(is_below(url, base) for base in allowed) else None
