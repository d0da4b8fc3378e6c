"""Says which files of a folder gave no API, and why."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path, PurePosixPath

from router.catalog import Revision
from router.ingest.load import unsupported
from router.ingest.load.folders import DEFAULTS_FILES, all_files, has_source_name, name_in, optional_kind
from router.ingest.load.loader import LoadResult
from router.ingest.load.reader import shown
from router.model.results import PassedOver

_START_BYTES = 16_384


class FolderReport:
    """Follows the loading of one folder."""

    def __init__(self, folder: Path, revision: Revision) -> None:
        self._folder = folder
        self._revision = revision
        self._used: set[str] = set()
        self._faults: dict[str, str] = {}
        self._tried: set[str] = set()

    def note(self, loaded: LoadResult) -> LoadResult:
        """Note one file's result. A fault that could be passed over is an error again if the file's API is served."""
        location = loaded.tracked.location
        self._tried.add(location)
        if loaded.tolerated and self._is_served(Path(location)):
            loaded = replace(loaded, error=loaded.tolerated)
        if loaded.version or loaded.error:
            self._used |= {location, *loaded.tracked.inputs}
        elif loaded.tolerated:
            self._faults[location] = loaded.tolerated.message
        return loaded

    def passed_over(self, is_used: Callable[[Path], bool] = lambda file: False) -> tuple[PassedOver, ...]:
        """List the files that nothing used, with those that describe an API first."""
        found = [
            self._explained(file)
            for file in all_files(self._folder)
            if str(file) not in self._used and file.name not in DEFAULTS_FILES and not is_used(file)
            # A file that could be read, and was not tried, is one that a manifest names.
            if str(file) in self._tried or not has_source_name(file)
        ]
        return tuple(sorted(found, key=lambda one: one.kind == "unrelated"))

    def _is_served(self, file: Path) -> bool:
        """Only the file's name is compared, since a checkout may be in another place each time."""
        version = self._revision.version(name_in(self._folder, file))
        return version is not None and PurePosixPath(version.source.replace("\\", "/")).name == file.name

    def _explained(self, file: Path) -> PassedOver:
        source = shown(str(file))
        if kind := unsupported.unsupported_kind(file.name, _start_of(file)):
            reason = f"It is {kind}, which is not supported. {unsupported.HINT}"
            return PassedOver(source=source, kind="unsupported", reason=reason)
        if not has_source_name(file):
            if file.suffix.lower() == ".csv":
                reason = "It is a table. If it is an inventory of APIs, run `router import-inventory` on it."
                return PassedOver(source=source, kind="unrelated", reason=reason)
            return PassedOver(
                source=source, kind="unrelated", reason="Its extension is not that of a spec or manifest."
            )
        if fault := self._faults.get(str(file)):
            reason = f"It is {optional_kind(file)} that no manifest names, and it cannot be loaded. {fault}"
            return PassedOver(source=source, kind="faulty", reason=reason)
        reason = "It is not a spec or manifest, and no spec refers to it."
        if b"backstage.io/" in _start_of(file):
            reason = "It holds Backstage entities. Run `router import-inventory` on it."
        return PassedOver(source=source, kind="unrelated", reason=reason)


def _start_of(file: Path) -> bytes:
    try:
        if not file.is_file():
            return b""
        with file.open("rb") as stream:
            return stream.read(_START_BYTES)
    except OSError:
        return b""
