"""Limits on the size of a document and the work of reading it. The largest published spec is 47 MB."""

MAX_DOCUMENT_BYTES = 128_000_000
"""For one file, and for all the files that one spec refers to."""

MAX_NESTING = 200

MAX_ALIAS_BYTES = 64_000_000
"""About how much YAML aliases may add to a document when they are written out."""

MAX_FILES = 10_000

MAX_OVERLAY_BYTES = 16_000_000
"""What one overlay may add to a spec, as JSON."""

MAX_OVERLAY_STEPS = 50_000_000
"""For all the targets of one overlay. A step is a look at one value."""

TARGET_STEPS = 200_000
TARGET_STEPS_PER_VALUE = 20
"""One target may take TARGET_STEPS, and so many more for each value in the spec."""

MAX_TARGET_CHARACTERS = 2_000


class UnreadableDocument(Exception):
    """A document cannot be parsed. `parse_document` adds the name of the source to the cause and line."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.line = line


def too_deep(line: int | None = None) -> UnreadableDocument:
    return UnreadableDocument(f"it is nested more than {MAX_NESTING} levels deep", line)
