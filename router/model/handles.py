"""What the agent and the gateway both know about the files that a model passes by handle."""

import re
from collections.abc import Mapping

HANDLE = re.compile(r"file:[0-9a-f]{16}")
_LONGEST_NAME = 200


def as_text(content: bytes) -> str | None:
    """Return a file's text, or None if it is not text in UTF-8. Masking reads exactly the files that this does."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return None
    return None if "\0" in text else text


def name_in(headers: Mapping[str, str]) -> str | None:
    """Return the name that a reply gives its file, without any folder."""
    from email.message import Message

    message = Message()
    message["content-disposition"] = headers.get("content-disposition", "")
    name = re.split(r"[/\\]", message.get_filename() or "")[-1]
    return name[-_LONGEST_NAME:] if name.strip(". ") and name.isprintable() else None
