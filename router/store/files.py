"""Writing a file that the user named, so that a failure leaves its earlier content whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from router.model.errors import InvalidArguments

_HINT = "Name a file in a folder that exists and can be written to."


@contextmanager
def replacing(file: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """Yield a stream whose content replaces the file when the block ends. Only its owner can read a `private` one."""
    try:
        # Renaming over a device or a pipe would remove it.
        if file.exists() and not file.is_file():
            raise InvalidArguments(f"{file} cannot be written: it is not a regular file.", hint=_HINT)
        with TemporaryDirectory(dir=file.parent, prefix=".") as folder:
            draft = Path(folder, "draft")
            draft.touch(mode=0o600 if private else 0o666)
            with draft.open("wb") as stream:
                yield stream
            draft.replace(file)
    except OSError as error:
        raise InvalidArguments(f"{file} cannot be written: {error.strerror}.", hint=_HINT) from None
