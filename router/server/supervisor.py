"""Several server processes behind one port. Each is a replica: they share the home and the database, and no memory."""

import logging
import multiprocessing
import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

from prometheus_client import multiprocess

from router.facade.router import Router
from router.model.errors import InvalidSettings, RouterError
from router.server import telemetry
from router.server.running import address_of, listeners, serving_on, stop_signal

_log = logging.getLogger("router.server")
# A forked child would lack the threads of the native libraries that its parent had started.
_PROCESSES = multiprocessing.get_context("spawn")
_METRICS_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"


@dataclass(frozen=True)
class _Assignment:
    """All that a worker is told."""

    home: Path | None
    listener: socket.socket
    certificate: Path | None
    key: Path | None
    metrics: Path


class _Worker:
    """One process, and the pipe on which it says that it serves. Closing the pipe has it drain and stop."""

    def __init__(self, assignment: _Assignment) -> None:
        self.assignment = assignment
        self.pipe, its_end = _PROCESSES.Pipe()
        self.process = _PROCESSES.Process(target=_work, args=(assignment, its_end), name="router-worker")
        self.process.start()
        its_end.close()
        self._has_started = False

    def has_started(self) -> bool:
        """Say whether it has begun to serve. Raises InvalidSettings, with its reason, if it never will."""
        if not self._has_started and self.pipe.poll():
            try:
                failure = self.pipe.recv()
            except (EOFError, OSError):
                failure = "Its process ended.", "Its log has the cause."
            if failure:
                raise InvalidSettings(f"A worker did not start. {failure[0]}", hint=failure[1])
            self._has_started = True
        return self._has_started


class Supervisor:
    """Keeps one worker running on each listener."""

    def __init__(self, url: str) -> None:
        self.url = url
        self._workers: list[_Worker] = []

    def start(self, assignment: _Assignment) -> None:
        self._workers.append(_Worker(assignment))

    def all_serve(self) -> bool:
        return all(worker.has_started() for worker in self._workers)

    def replace_ended(self) -> None:
        """Replace each worker that has ended. Raises if one cannot start, since its connections would wait for ever."""
        for place, worker in enumerate(self._workers):
            if worker.has_started() and not worker.process.is_alive():
                _log.warning(
                    "A worker ended with status %s, and is replaced. Run `router audit reconcile`.",
                    worker.process.exitcode,
                )
                worker.pipe.close()
                multiprocess.mark_process_dead(worker.process.pid, str(worker.assignment.metrics))  # type: ignore[no-untyped-call]
                self._workers[place] = _Worker(worker.assignment)

    def stop(self) -> None:
        """Have all workers drain at once, and wait for them."""
        self._tell_to_drain()
        for worker in self._workers:
            worker.process.join()

    def stop_or_kill(self) -> bool:
        """Do as `stop` does, but kill them if a signal comes meanwhile. Returns whether all ended well."""
        with stop_signal() as wait:
            self._tell_to_drain()
            if wait(lambda: not any(worker.process.is_alive() for worker in self._workers)):
                for worker in self._workers:
                    worker.process.kill()
        return all(worker.process.exitcode == 0 for worker in self._workers)

    def _tell_to_drain(self) -> None:
        for worker in self._workers:
            worker.pipe.close()
            # Otherwise connections would queue here for a worker that has left.
            worker.assignment.listener.close()


@contextmanager
def supervising(
    home: Path | None, workers: int, *, host: str, port: int, certificate: Path | None, key: Path | None
) -> Iterator[Supervisor]:
    """Start the workers. Leaving the block drains them, and so does the death of this process. Main thread only."""
    with ExitStack() as stack:
        sockets = [stack.enter_context(listener) for listener in listeners(host, port, workers)]
        metrics = stack.enter_context(tempfile.TemporaryDirectory(prefix="router-metrics-"))
        # The library reads it as it is imported, so it must be set before a worker starts.
        os.environ[_METRICS_VARIABLE] = metrics
        stack.callback(os.environ.pop, _METRICS_VARIABLE)
        supervisor = Supervisor(address_of(sockets[0], host, tls=certificate is not None))
        stack.callback(supervisor.stop)
        for listener in sockets:
            supervisor.start(_Assignment(home, listener, certificate, key, Path(metrics)))
        yield supervisor
        if not supervisor.stop_or_kill():
            raise SystemExit(1)


def _work(assignment: _Assignment, pipe: Connection) -> None:
    """Run one worker. The supervisor stops it through the pipe, since Ctrl-C and systemd signal every process."""
    with stop_signal() as wait, telemetry.json_logs(), telemetry.spans():
        try:
            with (
                Router.open(assignment.home) as router,
                serving_on(router, assignment.listener, assignment.certificate, assignment.key, assignment.metrics),
            ):
                with suppress(OSError):
                    pipe.send(None)
                wait(pipe.poll)
        except RouterError as error:
            _log.error("A worker failed. %s", error.message)
            with suppress(OSError):
                pipe.send((error.message, error.hint))
            raise SystemExit(1) from None
