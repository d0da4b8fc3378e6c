"""The destinations of events: `router.events`."""

from collections.abc import Sequence

from sqlalchemy import Connection

from router.audit import Event, feed
from router.facade.services import Services
from router.model.errors import Conflict, NotFound, did_you_mean
from router.model.events import DestinationStatus
from router.model.identity import require_reason


class Events:
    """Shows and mends the delivery of events, which otherwise runs by itself."""

    def __init__(self, services: Services) -> None:
        self._services = services

    def status(self) -> Sequence[DestinationStatus]:
        """Return how far delivery to each destination has come, by whichever process."""
        from router.events.vitals import status_of

        services = self._services
        revision, now = services.catalog.current(), services.clock.now()
        with services.database.read() as connection:
            return [status_of(connection, one, revision, now) for one in services.settings.all_destinations]

    def deliver(self) -> Sequence[DestinationStatus]:
        """Look for sunsets and lost writes, and deliver what waits now, without waiting for the time of a retry."""
        if self._services.dispatcher:
            self._services.dispatcher.deliver()
        return self.status()

    def skip(self, name: str, *, reason: str, everything: bool = False, actor: str | None = None) -> DestinationStatus:
        """Give up on the record whose event a destination keeps refusing, or on `everything` that waits for it."""
        from router.events import cursors

        services, reason = self._services, require_reason(reason)
        actor = services.require_actor(actor)
        names = [destination.name for destination in services.settings.all_destinations]
        if name not in names:
            message = f"There is no destination {str(name)[:60]!r}.{did_you_mean(str(name), names)}"
            raise NotFound(message, hint="`router events status` lists them.")

        def skip(connection: Connection) -> None:
            cursor = cursors.read(connection, name)
            if not (everything or cursor.failures):
                raise Conflict(f"No event is failing for {name}.", hint="To drop all that waits, skip with --all.")
            position = feed.chain_size(connection) if everything else cursor.position + 1
            if not cursors.move(connection, cursor, cursor.past(position, feed.id_at(connection, position))):
                raise Conflict(f"Delivery to {name} has just moved on.", hint="Look at `router events status` again.")
            details = {"destination": name, "after": cursor.position, "to": position, "reason": reason}
            services.audit.append(connection, Event(kind="skip", actor=actor, details=details))

        services.audit.seal()
        services.audit.commit(skip)
        return self.status()[names.index(name)]
