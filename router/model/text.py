"""Text files as people save them."""


def decoded(data: bytes) -> str:
    """UTF-8, or UTF-16 with its mark, and any line ending. Raises ValueError."""
    return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig").replace("\r\n", "\n")
