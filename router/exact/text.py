"""Text files as people save them."""

import re

# UTF-32 comes first because its little-endian mark begins with that of UTF-16.
_WIDE_STARTS = (
    (re.compile(rb"\xff\xfe\0\0|\0\0\xfe\xff"), "utf-32"),
    (re.compile(rb"\xff\xfe|\xfe\xff"), "utf-16"),
    (re.compile(rb"[^\0]\0[^\0]\0"), "utf-16-le"),
    (re.compile(rb"\0[^\0]\0[^\0]"), "utf-16-be"),
)


class NotText(ValueError):
    def __init__(self, encoding: str, line: int) -> None:
        self.cause = f"it is not valid {encoding.upper()} text; save it as UTF-8"
        self.line = line
        super().__init__(f"at line {line}, {self.cause}")


def decode_text(data: bytes, errors: str = "strict") -> str:
    """UTF-8, UTF-16 or UTF-32 without its mark, and with any line ending as LF. Raises NotText."""
    encoding = next((name for start, name in _WIDE_STARTS if start.match(data)), "utf-8")
    try:
        text = data.decode(encoding, errors)
    except UnicodeDecodeError as error:
        raise NotText(encoding, data.count(b"\n", 0, error.start) + 1) from None
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
