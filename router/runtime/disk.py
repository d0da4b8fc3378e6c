"""Making changes to the file system durable."""

import os
from pathlib import Path


def sync_folder(folder: Path) -> None:
    """Make a folder's new entries outlast a power cut. Only POSIX systems can open a folder to do so."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
