"""The threads that deliver events, so that no caller waits for a receiver and no receiver for another."""

import atexit
import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from router.audit import AuditLog
from router.events.alert_scanner import AlertScanner
from router.events.delivery import Delivery
from router.model.errors import RouterError
from router.runtime.interrupts import contextmanager

_log = logging.getLogger("router.webhook")
_PERIOD_S = 0.5
_SCAN_EVERY_S = 30
_IDLE_S = 15
"""How long the threads outlast this process's last record. A transaction may take a while to commit."""
_CLOSING_S = 5
"""No post is begun later than this after the router began to close."""
_LOCK_POLL_S = 0.05


class Dispatcher:
    """Keeps a thread for each destination while this process serves, writes records, or has events to retry."""

    def __init__(self, deliveries: Sequence[Delivery], scanner: AlertScanner, audit: AuditLog) -> None:
        self._deliveries, self._scanner, self._audit = deliveries, scanner, audit
        self._guard = threading.Lock()
        self._closing = threading.Event()
        self._threads: dict[str, threading.Thread] = {}
        self._servers = 0
        self._idle_at = self._gives_up_at = self._scan_at = 0.0

    def wake(self) -> None:
        """Start the threads that are not running. This is on the path of every call."""
        with self._guard:
            self._idle_at = time.monotonic() + _IDLE_S
            if len(self._threads) < len(self._deliveries) and not self._closing.is_set():
                self._start_threads()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Within the block, deliver what any process records, and scan for alerts."""
        with self._guard:
            self._servers += 1
        try:
            self.wake()
            yield
        finally:
            with self._guard:
                self._servers -= 1

    def deliver(self) -> None:
        """Look for alerts, and deliver all that waits on this thread, up to each destination's first failure."""
        self._scanner.scan()
        for delivery in self._deliveries:
            self._catch_up(delivery, lambda: False)

    def close(self) -> None:
        """Let each thread make a last round, so that a short-lived program's events leave before it ends."""
        with self._guard:
            if not self._closing.is_set():
                self._gives_up_at = time.monotonic() + _CLOSING_S
                self._closing.set()
            threads = list(self._threads.values())
        for thread in threads:
            thread.join()
        atexit.unregister(self.close)

    def _start_threads(self) -> None:
        if not self._threads:
            # Many programs never close their router.
            atexit.register(self.close)
        for delivery in self._deliveries:
            if (name := delivery.destination.name) not in self._threads:
                thread = threading.Thread(target=self._run, args=(delivery,), name=f"router-events-{name}", daemon=True)
                # No thread starts while the interpreter exits. The events wait for the next process.
                with suppress(RuntimeError):
                    thread.start()
                    self._threads[name] = thread

    def _run(self, delivery: Delivery) -> None:
        while not self._closing.wait(_PERIOD_S):
            _logging_failure(self._scan_if_due)
            is_done = _logging_failure(lambda: self._round(delivery))
            with self._guard:
                if is_done and not self._servers and time.monotonic() > self._idle_at:
                    del self._threads[delivery.destination.name]
                    if not self._threads:
                        atexit.unregister(self.close)
                    return
        _logging_failure(lambda: self._catch_up(delivery, self._is_late))

    def _round(self, delivery: Delivery) -> bool:
        """Deliver what is due, and return whether nothing is left."""
        # A replica that died may have left records unsealed.
        self._audit.try_to_seal(wait=False)
        size = delivery.chain_size()
        while not delivery.is_current(size):
            if self._closing.is_set() or not delivery.advance(self._closing.is_set):
                return False
        return True

    def _catch_up(self, delivery: Delivery, should_stop: Callable[[], bool]) -> bool:
        """Deliver all that is committed now. If another process is delivering, wait for it, since it may stop early."""
        self._audit.try_to_seal(wait=True)
        size, waits_until = delivery.chain_size(), time.monotonic() + _CLOSING_S
        while not delivery.is_current(size):
            went_well = False if should_stop() else delivery.advance(should_stop, at_once=True)
            if went_well is None and time.monotonic() < waits_until:
                time.sleep(_LOCK_POLL_S)
            elif not went_well:
                return False
        return True

    def _scan_if_due(self) -> bool:
        with self._guard:
            if is_due := bool(self._servers) and time.monotonic() >= self._scan_at:
                self._scan_at = time.monotonic() + _SCAN_EVERY_S
        if is_due:
            self._scanner.scan()
        return is_due

    def _is_late(self) -> bool:
        return time.monotonic() > self._gives_up_at


def _logging_failure(work: Callable[[], bool]) -> bool:
    """Run `work` and log any failure. If the thread died, its destination would get no more from this process."""
    try:
        return work()
    except RouterError as error:
        _log.warning("Events cannot be delivered now, and will be tried again. %s", error)
    except Exception:
        _log.exception("Events cannot be delivered now, and will be tried again.")
    return False
