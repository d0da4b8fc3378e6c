"""The files that were sent with a submission, as its spec's references find them."""

from collections.abc import Mapping
from urllib.parse import unquote

UPLOADS = "https://submitted.invalid/"
"""The base URL given to submitted texts, so that they get the limits of a remote source and no folder's defaults."""
FILES = f"{UPLOADS}files/"


class Uploads:
    """Submitted texts by location. The other files of a spec are below FILES."""

    def __init__(self, contents: Mapping[str, bytes] | None = None) -> None:
        self._contents = contents or {}
        self._matched_location: dict[str, str] = {}
        self.absent: dict[str, None] = {}
        """The paths that the spec refers to and that were not submitted."""

    def find(self, location: str) -> bytes | None:
        """Return the file at a location, or else the one whose whole path is the longest ending of it.

        A browser sends files without their folders. Such a file stands for one location only, since a spec may have
        two files of one name.
        """
        location = unquote(location)
        parts = location.removeprefix(UPLOADS).split("/")
        for name in (location, *(FILES + "/".join(parts[at:]) for at in range(len(parts)))):
            if name in self._contents and self._matched_location.setdefault(name, location) == location:
                return self._contents[name]
        self.absent[location.removeprefix(FILES).removeprefix(UPLOADS)] = None
        return None
