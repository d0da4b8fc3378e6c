"""Noticing that a folder of the cache is damaged before a library reads it, which might crash or answer wrongly."""

import os
import shutil
import zlib
from contextlib import suppress
from pathlib import Path

import msgspec

Stamp = frozenset[tuple[str, int, int, int]]
_LIST = "checksums.json"
_CHUNK_BYTES = 1 << 20


def record(folder: Path) -> None:
    """Note the checksum of each file. The caller holds the folder's lock."""
    names = [entry.name for entry in _files(folder) if entry.name != _LIST]
    draft = folder / f".{_LIST}"
    draft.write_bytes(msgspec.json.encode({name: _checksum(folder / name) for name in names}))
    draft.replace(folder / _LIST)


def is_intact(folder: Path) -> bool:
    """Say whether every file that was recorded is as it was then. This reads them all."""
    try:
        recorded = msgspec.json.decode((folder / _LIST).read_bytes(), type=dict[str, int])
        return bool(recorded) and all(_checksum(folder / name) == value for name, value in recorded.items())
    except (OSError, ValueError, msgspec.DecodeError):
        return False


def stamp(folder: Path) -> Stamp:
    """Return a value that changes when a file is written, added or removed. It is cheap, since no file is read."""
    try:
        statuses = {entry.name: entry.stat() for entry in _files(folder)}
    except OSError:
        return frozenset()
    return frozenset((name, status.st_ino, status.st_size, status.st_ctime_ns) for name, status in statuses.items())


def discard(folder: Path) -> None:
    """Remove the folder, or a file that has taken its place."""
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(FileNotFoundError):
        folder.unlink()


def _files(folder: Path) -> list[os.DirEntry[str]]:
    """Hidden files are locks and drafts."""
    with os.scandir(folder) as entries:
        return [entry for entry in entries if entry.is_file() and not entry.name.startswith(".")]


def _checksum(path: Path) -> int:
    value = 0
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            value = zlib.crc32(chunk, value)
    return value
