"""Decoding text files in the encodings in which people save them, and removing accents."""

import json
import unicodedata


class NotText(ValueError):
    """The bytes are not valid in their encoding."""

    def __init__(self, encoding: str, line: int) -> None:
        self.cause = f"it is not valid {encoding.upper()} text; save it as UTF-8"
        self.line = line
        super().__init__(f"at line {line}, {self.cause}")


def marked_encoding(data: bytes) -> str | None:
    """Return the codec for the byte-order mark that the data starts with, or None if it has no mark."""
    encoding = json.detect_encoding(data)
    # The library's other answers are guesses from NUL bytes, or its default.
    return encoding if encoding in ("utf-8-sig", "utf-16", "utf-32") else None


def decode_text(data: bytes, errors: str = "strict") -> str:
    """Decode UTF-8, UTF-16 or UTF-32, drop the byte-order mark, and end lines with LF. Raises NotText."""
    encoding = json.detect_encoding(data).removesuffix("-sig")
    try:
        text = data.decode(encoding, errors)
    except UnicodeDecodeError as error:
        raise NotText(encoding, data.count(b"\n", 0, error.start) + 1) from None
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def without_accents(text: str) -> str:
    """Return the text with its letters decomposed and their accents dropped, so that `Crédit` becomes `Credit`."""
    if text.isascii():
        return text
    return "".join(char for char in unicodedata.normalize("NFKD", text) if not unicodedata.combining(char))
