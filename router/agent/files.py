"""The files of one run. A model passes a file from call to call by its handle, and never holds its bytes."""

import secrets
import threading
from collections.abc import Hashable
from copy import copy
from typing import Any, Self

from router.exact.typed import File
from router.model.errors import InvalidArguments
from router.model.handles import HANDLE, as_text, name_in
from router.model.results import CallResult

MAX_BYTES = 50_000_000
_MAX_FILES = 1000
_HOW_TO_SEND = 'To send this file, give file["handle"] where a call takes a file or bytes.'


class Files:
    """Keeps what one run has downloaded. Past its limits, the oldest files are dropped."""

    def __init__(self) -> None:
        self._files: dict[tuple[Hashable, str], File] = {}
        self._lock = threading.Lock()
        self._owner: Hashable = None

    def of(self, owner: Hashable) -> Self:
        """Return one owner's part, for a server that has no sessions. All owners share the limits."""
        part = copy(self)
        part._owner = owner
        return part

    def shown(self, result: CallResult) -> dict[str, Any]:
        """Return what a model's reply says of a result's file: its handle, and as `data` its text if it is text."""
        data, file = result.data, result.file
        if file is None and isinstance(data, bytes):
            file = File(data, result.media_type or File.media_type, name_in(result.headers))
        if file is None:
            return {}
        text = as_text(data) if isinstance(data, bytes) else data
        if len(file.content) > MAX_BYTES:
            note = f"The file has no handle, since a run keeps at most {MAX_BYTES:,} bytes of files."
            return {"data": text, "notes": [*result.notes, note]}
        handle = self._keep(file)
        return {
            "data": handle if text is None else text,
            "notes": [*result.notes, _HOW_TO_SEND],
            "file": {"handle": handle, "media_type": file.media_type, "name": file.name},
        }

    def resolved(self, value: Any) -> Any:
        """Return arguments with files in place of their handles. Raises InvalidArguments for an unknown handle."""
        if isinstance(value, list):
            return [self.resolved(item) for item in value]
        if isinstance(value, dict):
            if value.keys() == {"handle", "media_type", "name"} and _is_handle(value["handle"]):
                return self._file(value["handle"])
            return {key: self.resolved(item) for key, item in value.items()}
        return self._file(value) if _is_handle(value) else value

    def _keep(self, file: File) -> str:
        handle = f"file:{secrets.token_hex(8)}"
        with self._lock:
            files = self._files
            files[self._owner, handle] = file
            while len(files) > _MAX_FILES or sum(len(kept.content) for kept in files.values()) > MAX_BYTES:
                del files[next(iter(files))]
        return handle

    def _file(self, handle: str) -> File:
        if (file := self._files.get((self._owner, handle))) is None:
            raise InvalidArguments(
                f"The handle {handle} is unknown: it is from another run or process, or newer files displaced it.",
                hint="Download the file again, and use the handle in that reply.",
            )
        return file


def _is_handle(value: Any) -> bool:
    return isinstance(value, str) and HANDLE.fullmatch(value) is not None
