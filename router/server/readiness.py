"""Whether this replica should be sent requests, and the threads that keep checking."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from router.facade.services import Services
from router.model.errors import RouterError

_log = logging.getLogger("router.server")
_PERIOD_S = 0.5
_STALE_AFTER_S = 10


class Readiness:
    """The state behind /readyz. A probe only reads these fields, so it cannot wait or load the database."""

    def __init__(self, services: Services) -> None:
        self.stopping = False
        """The replica reports that it is not ready, but still serves requests."""
        self.draining = False
        """The replica refuses new requests."""
        self.in_flight = 0
        """Changed only on the event loop."""
        self._services = services
        self._indexed = False
        self._reached_at = float("-inf")

    @property
    def ready(self) -> bool:
        # A database that hangs raises nothing, so its last answer counts only for a while.
        return self._indexed and not self.stopping and time.monotonic() - self._reached_at < _STALE_AFTER_S

    @contextmanager
    def monitoring(self) -> Iterator[None]:
        """Update the index and check the database, in two threads so that a long build is not taken for an outage."""
        stop = threading.Event()
        threads = [
            threading.Thread(target=work, args=(stop,), name=name, daemon=True)
            for name, work in {"router-follower": self._update_index, "router-readiness": self._check_database}.items()
        ]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            stop.set()
            for thread in threads:
                thread.join(self._services.settings.lock_timeout_s)

    def _update_index(self, stop: threading.Event) -> None:
        last_cause = None
        while not stop.is_set():
            try:
                self._services.index.view()
                self._indexed, last_cause = True, None
            except Exception as error:
                cause = error.message if isinstance(error, RouterError) else type(error).__name__
                if cause != last_cause:
                    _log.warning("The search index is behind the catalog. %s", cause)
                    last_cause = cause
            stop.wait(_PERIOD_S)

    def _check_database(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                self._services.check_database()
                self._reached_at = time.monotonic()
            except RouterError:
                self._reached_at = float("-inf")
            stop.wait(_PERIOD_S)
