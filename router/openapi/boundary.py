"""Where the references of one spec may lead."""

import os
import posixpath
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit

from router.config.access import is_url


class Boundary:
    """The source's own folder or origin, and a wider root if the manifest names one."""

    def __init__(self, location: str, root: str | None) -> None:
        self._remote = is_url(location)
        self.source = location.partition("#")[0] if self._remote else _real(location)
        self._folder = Path() if self._remote else Path(_real(Path(location).parent))
        self._folders = [] if self._remote else [self._folder]
        self._prefixes = [urljoin(location, "/")] if self._remote else []
        if root and is_url(root):
            self._prefixes.append(root)
        elif root and not self._remote:
            self._folders.append(Path(_real(self._folder / root)))

    def locate(self, address: str, base: str) -> str | None:
        """The place that an address written in `base` names; None if that is outside."""
        try:
            if is_url(base) or is_url(address):
                url = urljoin(base if is_url(base) else address, address)
                return url if any(_covers(prefix, url) for prefix in self._prefixes) else None
            return self._file(address, base)
        except (ValueError, OSError):
            return None

    def relative(self, location: str) -> str:
        """A name for a place that stays the same wherever the spec is kept."""
        if not is_url(location):
            return Path(os.path.relpath(location, self._folder)).as_posix()
        if not self._remote or _origin(location) != _origin(self.source):
            return location
        parts, folder = urlsplit(location), posixpath.dirname(urlsplit(self.source).path)
        return posixpath.relpath(parts.path or "/", folder or "/") + (parts.query and f"?{parts.query}")

    def _file(self, address: str, base: str) -> str | None:
        parts = urlsplit(address.replace("\\", "/"))
        if parts.scheme not in ("", "file") or parts.netloc:
            return None
        # A spec that is itself a link still has its siblings beside the link.
        folder = self._folder if base == self.source else Path(base).parent
        path = _real(folder / unquote(parts.path))
        inside = path == self.source or any(Path(path).is_relative_to(root) for root in self._folders)
        return path if inside else None


def _real(path: str | Path) -> str:
    return os.path.realpath(path)


def _origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def _covers(prefix: str, url: str) -> bool:
    if not is_url(url) or _origin(url) != _origin(prefix) or "\\" in url:
        return False
    folder = unquote(urlsplit(prefix).path).rstrip("/")
    path = unquote(urlsplit(url).path)
    return ".." not in path.replace("\\", "/").split("/") and f"{path}/".startswith(f"{folder}/")
