"""Providers' health and circuit breakers. Each process keeps its own, starting from the audit log's outcomes."""

import statistics
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal

from router.config.settings import GatewaySettings
from router.model.clock import Clock
from router.model.errors import UpstreamFailed

OUTCOMES_KEPT = 50
_REMEMBERED_S = 3600
"""After this a provider that did badly is judged by its declared figures again, and so gets another chance."""
_TRUSTED_AFTER = 10
_LONGEST_REST_FACTOR = 10


@dataclass(frozen=True, slots=True)
class Observation:
    """How one request to a provider went."""

    operation: str
    at: float
    latency_ms: float
    fault: bool
    """The provider failed. Having no data, or refusing the request, is no fault."""
    refused: bool = False
    """It throttled the request or rejected the credential. That costs reliability, and opens no circuit."""

    @property
    def served(self) -> bool:
        return not (self.fault or self.refused)


@dataclass(frozen=True, kw_only=True)
class HealthStatus:
    latency_ms: float | None
    reliability: float
    circuit: Literal["closed", "open"]


@dataclass
class _Circuit:
    seen: dict[str, deque[Observation]] = field(
        default_factory=lambda: defaultdict(lambda: deque(maxlen=OUTCOMES_KEPT))
    )
    faults_in_a_row: int = 0
    openings: int = 0
    open_until: float = 0
    probing_until: float = 0


class Health:
    """Tracks each operation's latency and reliability, and keeps a circuit breaker for each API."""

    def __init__(
        self, settings: GatewaySettings, clock: Clock, history: Callable[[str], Iterable[Observation]]
    ) -> None:
        self._settings = settings
        self._clock = clock
        self._history = history
        self._apis: dict[str, _Circuit] = {}
        self._lock = threading.Lock()

    def admit(self, api: str, *, probe: bool = True) -> None:
        """Raise UpstreamFailed while the circuit is open. Once its time is up, one trial request is let through."""
        state, now = self._state(api), self._now()
        with self._lock:
            if not state.openings:
                return
            if (wait_s := max(state.open_until, state.probing_until) - now) <= 0:
                if probe:
                    state.probing_until = now + self._settings.timeout_s
                return
        message = f"The circuit breaker for {api} is open, since the API kept failing."
        raise UpstreamFailed(message, hint=f"Call again in {wait_s:.0f} seconds.", retry_after_s=round(wait_s, 3))

    def abandon(self, api: str) -> None:
        """Allow another trial request, since the one that was let through did not show how the provider is doing."""
        self._state(api).probing_until = 0

    def observe(self, api: str, observation: Observation) -> bool:
        """Note how a request went, and return whether it opened a circuit that was closed."""
        state = self._state(api)
        with self._lock:
            was_closed = not state.openings
            self._apply(state, observation)
            return was_closed and bool(state.openings)

    def status(self, api: str, operation: str, declared_ms: float | None) -> HealthStatus:
        """Return an operation's health. Observed latency takes over from the declared during the first ten calls."""
        state, now = self._state(api), self._now()
        with self._lock:
            seen = [request for request in state.seen.get(operation, ()) if request.at > now - _REMEMBERED_S]
            is_open = bool(state.openings) and now < max(state.open_until, state.probing_until)
        latency_ms = declared_ms
        # A refusal is quick, and must not make its provider look fast.
        if times := [
            request.latency_ms for request in seen if request.served or request.latency_ms > (declared_ms or 1000)
        ]:
            trust = 1 if declared_ms is None else min(1, len(times) / _TRUSTED_AFTER)
            latency_ms = round(trust * statistics.fmean(times) + (1 - trust) * (declared_ms or 0), 1)
        reliability = 1 - sum(not request.served for request in seen) / max(len(seen), _TRUSTED_AFTER)
        return HealthStatus(
            latency_ms=latency_ms, reliability=round(reliability, 3), circuit="open" if is_open else "closed"
        )

    def _apply(self, state: _Circuit, observation: Observation) -> None:
        state.seen[observation.operation].append(observation)
        state.probing_until = 0
        if not observation.fault:
            state.faults_in_a_row = state.openings = 0
            state.open_until = 0
            return
        state.faults_in_a_row += 1
        # Requests that were in flight when the circuit opened do not keep it open for longer.
        if state.faults_in_a_row >= self._settings.breaker_failures and observation.at >= state.open_until:
            state.openings += 1
            state.open_until = observation.at + self._settings.breaker_rest_s * min(
                state.openings, _LONGEST_REST_FACTOR
            )

    def _state(self, api: str) -> _Circuit:
        if (state := self._apis.get(api)) is None:
            state, since = _Circuit(), self._now() - _REMEMBERED_S
            for observation in self._history(api):
                if observation.at > since:
                    self._apply(state, observation)
            state = self._apis.setdefault(api, state)
        return state

    def _now(self) -> float:
        return self._clock.now().timestamp()
