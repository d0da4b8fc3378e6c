"""Records of kind `alert`: warnings that no other record gives. Each is written at most once in a period."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection

from router.audit import AuditLog, Event
from router.controls import ledger, totals
from router.controls.limits import Limit, window_s_of
from router.controls.totals import Total
from router.model.events import EventKind

DAY_S = 86_400


def alert(kind: EventKind, details: dict[str, Any], **columns: Any) -> Event:
    return Event(kind="alert", outcome=kind, details=details, **columns)


def raise_once(connection: Connection, audit: AuditLog, event: Event, *, about: str, for_s: int, now: int) -> None:
    """Record an alert, unless any process has recorded one `about` the same thing within `for_s`."""
    if ledger.mark(connection, f"alert {event.outcome} {about}", now, for_s):
        audit.append(connection, event)


def record_near_limits(
    connection: Connection, audit: AuditLog, intent: Event, near: Sequence[Limit | Total], now: int
) -> None:
    """Record that a request has brought budgets or totals near their limits, once in each one's window.

    An alert is in the clear, so it says neither how much is used nor who the payee is.
    """
    for limit in near:
        if isinstance(limit, Total):
            kind, per, label = "total", str(limit.rule.per), totals.label_of(limit.rule, limit.most)
            window_s = window_s_of(limit.most)
        else:
            kind, per, window_s = "budget", limit.key.partition(" ")[0], limit.window_s
            label = f"the budget of {limit.label}"
        details = {
            "kind": kind,
            "limit": label,
            "per": per,
            "percent": ledger.ALERT_PERCENT,
            "call_id": intent.call_id,
        }
        columns = {name: getattr(intent, name) for name in ("agent", "user", "api", "operation")}
        event = alert("limit_nearly_reached", details, **columns)
        raise_once(connection, audit, event, about=f"{limit.key} {label}", for_s=window_s, now=now)


def record_sunset(connection: Connection, audit: AuditLog, outcome: Event, ends: str | None, now: int) -> None:
    """Record that a provider's reply has announced an operation's sunset, once in 30 days."""
    event = alert("sunset", {"date": ends, "announced_by": "provider"}, api=outcome.api, operation=outcome.operation)
    # The date is left out, since some providers give one that moves with each reply.
    raise_once(connection, audit, event, about=str(outcome.operation), for_s=30 * DAY_S, now=now)
