"""`router.audit`: querying, verifying, revealing and erasing the log."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from router.audit import bundles, customers, feed, rows
from router.audit.archive.archives import Archives
from router.audit.archive.checks import ArchiveVerifier
from router.audit.bundles import Bundle
from router.audit.chain import Checkpoint, read_checkpoint
from router.audit.customers import CustomerHash, CustomerId
from router.audit.feed import SealedRecord
from router.audit.holds import Holds
from router.audit.journal import Journal
from router.audit.queries import checked_micros, limited
from router.audit.reconciliation import Reconciler
from router.audit.records import Event, Record
from router.audit.retention import Eraser, Erasure
from router.audit.rotation import Rotation, Rotator
from router.audit.search_terms import Scalar, refuse_in_reason
from router.audit.selection import ChangesOf, RecordSelection
from router.audit.verification import Verification, Verifier
from router.config.settings import Settings, require_actor
from router.keyring import KeyInfo, Keyring
from router.model.clock import SECOND, Clock, from_micros, to_micros
from router.model.errors import AuditUnavailable, InvalidArguments
from router.model.identity import is_name, require_reason
from router.runtime.batches import batches
from router.store.database import Database

_PAGE = 500
_FOLLOW_EVERY_S = 0.5


class AuditLog(Journal):
    """The audit log. Outside `dev`, whatever reads or removes personal values, or settles a call, names an actor."""

    def __init__(
        self,
        database: Database,
        keys: Keyring,
        clock: Clock,
        *,
        origin: str,
        settings: Settings,
        home: Path,
        on_append: Callable[[], None] | None = None,
    ) -> None:
        super().__init__(database, keys, clock, origin, on_append)
        self._settings = settings
        self.holds = Holds(self, database, clock, settings.environment)
        self.archives = Archives(self, database, clock, settings, home / settings.audit.archive_folder)

    def append(self, connection: Connection, event: Event, personal: Mapping[str, Any] | None = None) -> str:
        """Add a record to the caller's transaction. One that holds the caller's attributes names their customer."""
        if personal and (ids := self.customers_of(personal.get("attributes", {}))):
            personal = customers.naming(personal, ids)
        return super().append(connection, event, personal)

    def customers_of(self, attributes: Mapping[str, Any]) -> list[str]:
        """Return the ids of the customers that a caller's attributes name."""
        name = self._settings.audit.customer_attribute
        return customers.ids_in(attributes.get(name)) if name and attributes else []

    def records(
        self,
        *,
        record_id: str | None = None,
        call_id: str | None = None,
        run_id: str | None = None,
        trace_id: str | None = None,
        agent: str | None = None,
        user: str | None = None,
        api: str | None = None,
        version: int | None = None,
        operation: str | None = None,
        kind: str | Sequence[str] | None = None,
        outcome: str | Sequence[str] | None = None,
        value: Scalar | None = None,
        endings: bool = False,
        customer: CustomerId | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        after: str | None = None,
        before: str | None = None,
        newest_first: bool = False,
        limit: int | None = None,
        last: int | None = None,
        by: str | None = None,
        changes: bool = False,
        mark_damaged: bool = False,
    ) -> Iterator[Record]:
        """Yield the matching records, oldest first, reading a page at a time.

        `since` is included and `until` is not. `after` and `before` are record ids, and mean later and earlier
        whichever the order. `value` is a number, a word or a phrase among the personal values. With `endings` or an
        `outcome`, it also finds the records that say how those calls ended. `customer` finds every record of each call
        about that customer. `by` names the actor. With `changes`, `api` also finds the catalog's changes to that API.
        `mark_damaged` checks each row, and gives the kind `damaged` to one that the router did not write as it stands.
        `last` keeps only the newest few, and `limit` the first few in the order asked for.
        """
        self.archives.refuse_if_archived(until)
        if value is not None or customer is not None:
            self.seal()
        ids = {"id": record_id, "call_id": call_id, "run_id": run_id, "trace_id": trace_id}
        called = {"api": api, "version": version, "operation": operation}
        equal = {**ids, "agent": agent, "user_id": user, **called, "kind": kind, "outcome": outcome}
        selection = RecordSelection(
            database=self._database,
            keys=self.keys,
            bounds={"since": since, "until": until, "after": after, "before": before},
            value=value,
            endings=endings or outcome is not None,
            customer=customer,
            actor=by,
            changes=ChangesOf(api, self.records) if changes and isinstance(api, str) else None,
            newest_first=newest_first or last is not None,
            mark_damaged=mark_damaged,
        )
        found = selection.records(equal, limit if last is None else last)
        return limited(reversed(list(found)) if last is not None and not newest_first else found, limit)

    def feed(self, after: int | str | None = None, *, until: threading.Event | None = None) -> Iterator[SealedRecord]:
        """Yield every record in the order of the chain, with no gap, from after a position or a record's id.

        It ends at the end of the log. With `until`, it waits for more records until that event is set.
        """
        self.try_to_seal(wait=True)
        return self._follow(feed.position_of(self._database, after), until)

    def _follow(self, position: int, until: threading.Event | None) -> Iterator[SealedRecord]:
        while True:
            for record in feed.records_after(self._database, self.keys, position):
                position = record.position
                yield record
            if until is None or until.wait(_FOLLOW_EVERY_S):
                return
            self.try_to_seal(wait=False)

    def reveal(self, record_ids: str | Iterable[str], *, reason: str, actor: str | None = None) -> dict[str, Any]:
        """Return the personal values of these records by id, leaving out records that have none or were erased.

        One `reveal` record is committed first, so nothing is read unrecorded.
        """
        ids = [record_ids] if isinstance(record_ids, str) else list(dict.fromkeys(record_ids))
        details = {"reason": require_reason(reason), "records": ids}
        self.write(Event(kind="reveal", actor=self._actor(actor), details=details))
        revealed: dict[str, Any] = {}
        for page in batches(ids, _PAGE):
            with self._database.read() as connection:
                found = rows.fetch_values(connection, page)
            revealed |= {name: rows.decrypt_values(self.keys, row) for name, row in found.items()}
        return revealed

    def verify(
        self,
        checkpoint: Checkpoint | Mapping[str, Any] | str | bytes | None = None,
        *,
        from_checkpoint: bool = False,
        archives: bool = False,
    ) -> Verification:
        """Find the log's first fault. A log that was cut short shows only against a `checkpoint` kept elsewhere.

        `from_checkpoint` reads only the records after it. `archives` also reads every archived record.
        """
        if from_checkpoint and (checkpoint is None or archives):
            message = "To start from a checkpoint, give one, and do not ask for all the archives too."
            raise InvalidArguments(message, hint="Give a checkpoint up to which the log has verified before.")
        kept = None if checkpoint is None else read_checkpoint(checkpoint)
        keys = self.keys.pinned()
        with self._database.snapshot() as connection:
            found = Verifier(connection, keys, self.signer, kept).run(
                self._clock.now(), from_checkpoint=from_checkpoint
            )
            files = ArchiveVerifier(connection, keys, self.signer, self.archives.folder, kept)
            verification = files.added_to(found, read_all=archives)
        return self._alert_if_faulty(verification)

    def _alert_if_faulty(self, verification: Verification) -> Verification:
        """Record a fault as an alert, but only if someone listens: a damaged log is otherwise best left as it is."""
        fault, destinations = verification.fault, self._settings.all_destinations
        if fault and any("verification_failed" in destination.events for destination in destinations):
            details = {"fault": fault.kind, "message": fault.message, "record_id": fault.record_id}
            event = Event(kind="alert", outcome="verification_failed", details=details | {"position": fault.position})
            # The caller must get the verdict even if the log can no longer be written.
            with suppress(AuditUnavailable):
                self.write(event)
        return verification

    def checkpoint(self) -> Checkpoint:
        """Seal the log, and return its newest checkpoint."""
        self.seal()
        with self._database.read() as connection:
            return self._sealer.head(connection)

    def public_key(self, *, retired: bool = False) -> str:
        """Return the Ed25519 keys that verify checkpoints and bundles, newest first, in PEM form."""
        self.keys.latest()
        return self.signer.pem(retired=retired)

    def list_keys(self) -> list[KeyInfo]:
        """Return the id, purpose and state of every key that the deployment has had."""
        return self.keys.latest().describe()

    def rotate_key(
        self, *, retire: bool = False, copied: bool = False, reason: str | None = None, actor: str | None = None
    ) -> Rotation:
        """Start using new keys, or finish a rotation that was interrupted. Replicas go on serving.

        `retire` also replaces the root key, encrypts what is stored again, and stops trusting the earlier keys.
        Where replicas may each have their own folder of keys, that waits until the new file has been `copied`.
        """
        if copied and not retire:
            raise InvalidArguments("Only retiring makes a root key to copy.", hint="Give `retire` with `copied`.")
        details = {} if reason is None else {"reason": require_reason(reason)}
        event = Event(kind="rotation", actor=self._actor(actor), details=details)
        return Rotator(self, self._database, event, self._clock.now()).run(retire=retire, copied=copied)

    def bundle(self, since: datetime | None, until: datetime | None, output: str | os.PathLike[str]) -> Bundle:
        """Write a period's records, without personal values, as signed evidence. The log must verify."""
        start, end = checked_micros(since), checked_micros(until)
        if start is not None and end is not None and start >= end:
            raise InvalidArguments("The period ends before it starts.", hint="Give an `until` later than `since`.")
        if notice := self.archives.notice(since):
            hint = "Each archive is a bundle already. Hand those over, with a bundle that starts after them."
            raise InvalidArguments(f"The bundle would be incomplete. {notice}", hint=hint)
        now, signer = self._clock.now(), self.signer
        self.seal()
        with self._database.snapshot() as connection:
            if fault := Verifier(connection, self.keys, signer).run(now).fault:
                hint = "Keep a copy of the database as it is, then restore it from a backup."
                raise AuditUnavailable(f"No bundle is signed for a log with a fault. {fault.message}", hint=hint)
            head = self._sealer.head(connection)
            return bundles.write(connection, signer, head, Path(output), since=since, until=until, now=now)

    def expire(self, *, actor: str | None = None) -> Erasure:
        """Remove the personal values that are older than the retention. Raises Denied under a hold on everything."""
        kept_for = int(self._settings.audit.retention.seconds * SECOND)
        before = from_micros(max(to_micros(self._clock.now()) - kept_for, 0))
        event = Event(kind="expiry", actor=self._actor(actor), details={"before": before})
        return Eraser(journal=self, database=self._database, event=event, before=before, now=self._clock.now()).run()

    def erase(
        self,
        *,
        user: str | None = None,
        value: Scalar | None = None,
        customer: CustomerId | None = None,
        reason: str | None = None,
        actor: str | None = None,
        dry_run: bool = False,
    ) -> Erasure:
        """Remove the personal values of the records that `records` finds by this user, value or customer.

        A `dry_run` gives the same counts, but removes and records nothing, and so needs no reason.
        Raises Denied under a hold on everything, or on this user or customer.
        """
        given = [name for name, one in (("user", user), ("value", value), ("customer", customer)) if one is not None]
        if len(given) != 1 or not (user is None or is_name(user)):
            raise InvalidArguments(
                "An erasure must name exactly one user, one value or one customer.",
                hint="Pass either user=, value= or customer=.",
            )
        reason = None if dry_run and reason is None else require_reason(reason)
        details = {"by": given[0], "reason": reason}
        hashed = None if customer is None else CustomerHash.of(self.keys.current(), customer)
        if hashed:
            refuse_in_reason(customers.checked_id(customer), reason)
            details["customer"] = hashed.hex
        if value is not None:
            refuse_in_reason(value, reason)
        if user is None:
            self.seal()
        event = Event(kind="erasure", user=user, actor=self._actor(actor), details=details)
        eraser = Eraser(journal=self, database=self._database, event=event, user=user, value=value, customer=hashed)
        return eraser.preview() if dry_run else eraser.run()

    def unsettled(self, *, since: datetime | None = None) -> list[Record]:
        """Return, for each call whose end is not known, its unanswered `intent` or its `unknown` outcome."""
        return list(self._reconciler().unsettled(since))

    def reconcile(self, call_id: str, *, applied: bool, reason: str, actor: str | None = None) -> Record:
        """Record how an unsettled call ended. Its idempotency key is spent if it was applied, and free if not."""
        if not isinstance(applied, bool):
            raise InvalidArguments("`applied` must be True or False.", hint="Ask the provider which it is.")
        actor, reason = self._actor(actor), require_reason(reason)
        record_id = self._reconciler().reconcile(call_id, applied=applied, reason=reason, actor=actor)
        return next(self.records(record_id=record_id))

    def _actor(self, actor: str | None) -> str | None:
        return require_actor(self._settings.environment, actor)

    def _reconciler(self) -> Reconciler:
        return Reconciler(self, self._database, self._clock.now(), self._settings.gateway.timeout_s)
