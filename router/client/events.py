"""Reading the router's server-sent events as their bytes arrive."""

from collections.abc import Callable

from router.model.results import Answer, Step


class EventReader:
    """Gives each `step` event's data to `on_step`, and keeps the event that ends the stream."""

    def __init__(self, on_step: Callable[[bytes], object]) -> None:
        self._on_step = on_step
        self._unread = bytearray()
        self.ending: tuple[bytes, bytes] | None = None
        """The last event's name and data."""
        self._failure: Exception | None = None
        """What `on_step` raised. The stream is read to its end all the same, since the run goes on."""

    def feed(self, chunk: bytes) -> None:
        start = max(len(self._unread) - 1, 0)
        self._unread += chunk
        while (end := self._unread.find(b"\n\n", start)) >= 0:
            fields = dict(line.partition(b": ")[::2] for line in bytes(self._unread[:end]).split(b"\n"))
            del self._unread[: end + 2]
            start = 0
            self._take(fields.get(b"event"), fields.get(b"data", b""))

    def finish(self, answer: Answer, on_step: Callable[[Step], object]) -> None:
        """Raise what `on_step` raised. If the server did not stream, give it the answer's steps now."""
        if self._failure:
            if answer.writes:
                self._failure.add_note(f"The run went on, and made these writes: {'; '.join(map(str, answer.writes))}.")
            raise self._failure
        for step in () if self.ending else answer.steps:
            on_step(step)

    def _take(self, name: bytes | None, data: bytes) -> None:
        if name in (b"answer", b"error"):
            self.ending = name, data
        elif name == b"step" and self._failure is None:
            try:
                self._on_step(data)
            except Exception as error:
                self._failure = error
