"""What a step prints, kept short for the model: a bounded buffer, and a `print` that trims large data."""

from typing import Any

from router.agent.values import as_data
from router.exact import exactjson
from router.exact.trimming import trimmed
from router.model.errors import InvalidArguments

_HEAD = 7000
_TAIL = 1000
_MOST_EXTRA = 24_000
"""Room for four whole descriptions, each of which is at most 6,000 characters."""


class StepOutput:
    """Keeps the start and the end of what is written to it, in bounded memory."""

    def __init__(self) -> None:
        self._head = ""
        self._tail = ""
        self._length = 0
        self.extra = 0
        """How many characters `make_room_for` has added to the start that is kept."""

    @property
    def room(self) -> int:
        """How much more can be written that is sure to be kept."""
        return _HEAD + self.extra - len(self._head)

    def make_room_for(self, description: object) -> None:
        """Grow by the size of something that the model asked for in order to read it whole."""
        if description is None or self._length > len(self._head) + len(self._tail):
            return
        self.extra = min(self.extra + len(repr(description)), _MOST_EXTRA)
        tail, self._tail, self._length = self._tail, "", len(self._head)
        self.write(tail)

    def write(self, text: str) -> None:
        room = self.room
        self._head += text[:room]
        self._tail = (self._tail + text[room:])[-_TAIL:]
        self._length += len(text)

    def __str__(self) -> str:
        left_out = self._length - len(self._head) - len(self._tail)
        if not left_out:
            return self._head + self._tail
        note = f"[{left_out:,} characters left out. Variables hold whole values: print a smaller part.]"
        return f"{self._head}\n{note}\n{self._tail}"


def clipped(text: str) -> str:
    """The text, with its middle left out if it is long."""
    output = StepOutput()
    output.write(text)
    return str(output)


HOST_FUNCTION = "_shortened"
_VALUE_CHARS = 6500
_LEAST_CHARS = 900

# Each trim is a request to the host. Their number is capped, so that printing in a loop cannot end a run.
PRELUDE = f"""
def _trimming(write, trims):
    def is_large(value):
        is_json = isinstance(value, str) and value[:1] in ("[", "{{")
        return (is_json or isinstance(value, (dict, list, tuple, bytes))) and len(str(value)) > {_VALUE_CHARS}

    def print(*values, **options):
        values = list(values)
        large = [index for index, value in enumerate(values) if is_large(value)]
        for index in large:
            if trims:
                trims.pop()
                try:
                    values[index] = {HOST_FUNCTION}(values[index], len(large))
                except Exception:
                    pass
        write(*values, **options)

    return print

print = _trimming(print, [None] * 100)
"""


def shortened(output: StepOutput, value: Any, value_count: Any = 1) -> str:
    """Render a value as JSON that fits its share of the step's output. Raises InvalidArguments if it is not data."""
    room = min(max(output.room - 100, _LEAST_CHARS), _VALUE_CHARS + output.extra)
    share = room // value_count if isinstance(value_count, int) and value_count > 0 else room
    try:
        data = exactjson.loads(value) if isinstance(value, str) else as_data(value)
        return exactjson.text(trimmed(data, share))
    except ValueError:
        raise InvalidArguments("The value is not JSON.") from None
