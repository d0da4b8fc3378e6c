"""What joins the records of one task."""

from dataclasses import dataclass

from router.model.errors import InvalidArguments


@dataclass(frozen=True)
class Run:
    id: str | None = None
    trace_id: str | None = None
    """The host's own trace."""

    def __post_init__(self) -> None:
        for text in (self.id, self.trace_id):
            if text is not None and not (isinstance(text, str) and text.isprintable() and 0 < len(text) <= 200):
                message = "The id of a run or a trace is printable text of 1 to 200 characters."
                raise InvalidArguments(message, hint="Pass a UUID, say.")
