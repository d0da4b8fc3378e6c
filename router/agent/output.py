"""What a step printed, kept short enough for a model's context."""

# The head has room for one whole description, which is at most 6,000 characters.
_HEAD = 7000
_TAIL = 1000


class Output:
    """Keeps the start and the end of what is written to it, in constant memory."""

    def __init__(self) -> None:
        self._head = ""
        self._tail = ""
        self._length = 0

    @property
    def room(self) -> int:
        """How much more can be written that is sure to be kept."""
        return _HEAD - len(self._head)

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
    output = Output()
    output.write(text)
    return str(output)
