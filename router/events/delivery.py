"""Delivering events from the sealed log: at least once, in order, and by one process at a time for each destination."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace

from router.audit import AuditLog, feed
from router.config.destinations import Destination
from router.events import cursors
from router.events.cursors import Cursor
from router.events.notices import Notices
from router.events.posting import NotDelivered, Poster, wants
from router.model.clock import SECOND, Clock, to_micros
from router.model.errors import RouterError, StoreUnavailable
from router.store.database import Database

_log = logging.getLogger("router.webhook")
_LONGEST_PAUSE_S = 30
_LONGEST_ASKED_PAUSE_S = 3600


class _CursorMoved(Exception):
    """Someone else has moved the cursor: an operator, or a replica that took a lock which this one had lost."""


@dataclass(frozen=True, kw_only=True)
class Delivery:
    """Delivers events to one destination, and moves its cursor past them."""

    destination: Destination
    database: Database
    audit: AuditLog
    notices: Notices
    poster: Poster
    clock: Clock

    def cursor(self) -> Cursor:
        with self.database.read() as connection:
            return cursors.read(connection, self.destination.name)

    def chain_size(self) -> int:
        with self.database.read() as connection:
            return feed.chain_size(connection)

    def is_current(self, size: int) -> bool:
        """Say whether the destination has had every event up to this position."""
        with self.database.read() as connection:
            cursor = cursors.read(connection, self.destination.name)
            return cursor.position >= size and cursors.rewound(connection, cursor) is None

    def advance(self, should_stop: Callable[[], bool], *, at_once: bool = False) -> bool | None:
        """Deliver the events of one page of records. `at_once` does not wait for the time of a retry.

        Returns whether that went well, or None if another process is delivering.
        """
        with self.database.exclusive(f"events-{self.destination.name}") as is_locked:
            if not is_locked:
                return None
            stored = self.cursor()
            if not at_once and (stored.retry_at or 0) > self._now():
                return False
            try:
                return self._deliver_page(stored, should_stop)
            except _CursorMoved:
                return None

    def _deliver_page(self, stored: Cursor, should_stop: Callable[[], bool]) -> bool:
        with self.database.read() as connection:
            cursor = cursors.rewound(connection, stored) or stored
            links = feed.links_after(connection, self.audit.keys, cursor.position)
        try:
            for link in links:
                for number, notice in enumerate(self.notices.of(link, self.clock.now()), 1):
                    if number <= cursor.sent or not wants(self.destination, notice):
                        continue
                    if should_stop():
                        self._store(stored, cursor)
                        return True
                    self.poster.post(self.destination, notice)
                    cursor = cursor.past(cursor.position, cursor.record_id)
                    cursor = replace(cursor, sent=number, delivered_at=self._now())
                    stored = self._store(stored, cursor)
                cursor = cursor.past(link.position, link.record_id)
        except (StoreUnavailable, _CursorMoved):
            raise
        except Exception as error:
            self._store(stored, self._after_failure(cursor, error))
            return False
        self._store(stored, cursor)
        return True

    def _after_failure(self, cursor: Cursor, error: Exception) -> Cursor:
        if isinstance(error, NotDelivered | RouterError):
            message = str(error)
        else:
            message = f"The event could not be made ({type(error).__name__})."
            _log.error("An event could not be made.", exc_info=error)
        asked_s = error.retry_after_s or 0 if isinstance(error, NotDelivered) else 0
        pause_s = max(min(2 ** min(cursor.failures, 10), _LONGEST_PAUSE_S), min(asked_s, _LONGEST_ASKED_PAUSE_S))
        _log.warning("An event for %s waits to be tried again. %s", cursor.name, message)
        return replace(
            cursor, failures=cursor.failures + 1, error=message, retry_at=self._now() + int(pause_s * SECOND)
        )

    def _store(self, old: Cursor, new: Cursor) -> Cursor:
        if new != old and not self.database.commit(lambda connection: cursors.move(connection, old, new)):
            raise _CursorMoved
        return new

    def _now(self) -> int:
        return to_micros(self.clock.now())
