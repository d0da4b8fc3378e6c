"""Checks an authorized request against limits, suspensions and the circuit breaker. Nothing is reserved here."""

from collections.abc import Sequence
from dataclasses import dataclass

from router.audit import AuditLog
from router.catalog import Entry
from router.config.settings import Settings
from router.controls import ledger, suspensions, totals
from router.controls.health import Health
from router.controls.ledger import Allowance
from router.controls.limits import limits_for, matches
from router.controls.totals import Total
from router.credentials import Credentials
from router.credentials.secrets import CallerValueMissing
from router.gateway.call import AuthorizedRequest, Call
from router.gateway.choosing import Offer, offer_of
from router.model.clock import Clock, to_micros
from router.model.errors import ApprovalRequired, CredentialUnavailable, Denied, RouterError
from router.store.database import Database


@dataclass(frozen=True)
class Admission:
    """Says whether the limits, the suspensions and the circuit breaker would let a request through now."""

    _settings: Settings
    _database: Database
    _audit: AuditLog
    _credentials: Credentials
    _health: Health
    _clock: Clock

    def allowance(self, call: Call, entry: Entry) -> Allowance:
        """Return the limits that one request to this operation counts against."""
        provider = entry.operation.api
        # A provider counts by credential, so one customer's exhausted token must not stop the others.
        if holder := self._credentials.holder(entry, call.caller):
            provider += f"\t{self._audit.pseudonym(holder)[:32]}"
        return Allowance(limits_for(entry, call.caller, call.run, self._settings, call.revision.limits), provider)

    def totals_of(self, call: Call, request: AuthorizedRequest) -> list[Total]:
        """Return the totals that a request's amount counts in."""
        entry = request.route.entry
        if not totals.moves_money(entry):
            return []
        rules = (*self._settings.limits, *call.revision.limits)
        return totals.totals_for(
            [rule for rule in rules if rule.amounts and matches(rule.api, entry.operation.api)],
            request.prepared.facts,
            call.caller,
            call.run,
            rates=self._settings.exchange_rates,
            pseudonym=self._audit.pseudonym,
        )

    def over_total(self, call: Call, request: AuthorizedRequest) -> str | None:
        """Return why a total would hold the request for approval, if one would. Raises Denied if one would deny it."""
        if counted := self.totals_of(call, request):
            try:
                with self._database.read() as connection:
                    totals.check(connection, counted, to_micros(self._clock.now()))
            except ApprovalRequired as error:
                return str(error.details["over_total"])
        return None

    def check(self, call: Call, entry: Entry) -> None:
        """Raise what the circuit breaker, a suspension or a limit would raise."""
        self._health.admit(entry.operation.api, probe=False)
        allowance = self.allowance(call, entry)
        self.check_suspensions(call, entry)
        self.check_limits(allowance)

    def check_credential(self, call: Call, entry: Entry) -> None:
        """Raise if the manifest gives this caller no way to authenticate. No secret store is asked."""
        self._credentials.plan(entry, call.caller)

    def is_for_other_callers(self, call: Call, entry: Entry) -> bool:
        """Say whether the operation's credential depends on a value that this caller does not have."""
        try:
            self.check_credential(call, entry)
        except CredentialUnavailable as error:
            return isinstance(error, CallerValueMissing)
        return False

    def check_suspensions(self, call: Call, entry: Entry) -> None:
        with self._database.read() as connection:
            suspensions.check(suspensions.current(connection), call.caller, entry.operation)

    def check_workflow_has_no_limit(self, call: Call, workflow: Entry) -> None:
        """Raise if a limit is written on a workflow's own API, where it would count nothing."""
        api = workflow.operation.api
        if any(rule.api == api for rule in (*self._settings.limits, *call.revision.limits)):
            raise Denied(
                f"A `[[limits]]` table names {api}, which holds workflows. Only their steps count against limits.",
                hint="Tell an operator to name the APIs that the steps call instead.",
            )

    def check_limits(self, allowance: Allowance) -> None:
        with self._database.read() as connection:
            ledger.check(connection, allowance, to_micros(self._clock.now()))

    def offers(self, call: Call, entries: Sequence[Entry]) -> list[Offer]:
        """Return each operation's figures as they stand now, for choosing between them."""
        allowances = []
        for entry in entries:
            try:
                allowances.append(self.allowance(call, entry))
            except RouterError:
                # It is refused, with this error, if its turn comes.
                allowances.append(Allowance((), entry.operation.api))
        with self._database.read() as connection:
            shares = ledger.shares_left(connection, allowances, to_micros(self._clock.now()))
        offers = []
        for entry, share in zip(entries, shares, strict=True):
            health = self._health.status(entry.operation.api, entry.operation.id, entry.config.typical_latency_ms)
            offers.append(offer_of(entry, health.latency_ms, health.reliability, round(share, 3)))
        return offers
