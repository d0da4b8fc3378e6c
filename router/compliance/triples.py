"""A period of the audit log as triples that point at the catalog's nodes. Personal values are never among them."""

from collections.abc import Iterator
from decimal import Decimal

from pyoxigraph import NamedNode, Quad
from sqlalchemy import func, select

from router.audit import AuditLog, Record
from router.compliance.periods import Span
from router.compliance.story import offered_by
from router.graph.terms import term
from router.graph.triples import about
from router.model import iris
from router.model.errors import QueryLimit
from router.model.units import Money
from router.store.audit_tables import audit_records
from router.store.database import Database

MOST_RECORDS = 100_000


def quads(audit: AuditLog, database: Database, span: Span) -> Iterator[Quad]:
    """Return the period's triples. One with too many records is refused at once, since a part would give wrong sums."""
    with database.snapshot() as connection:
        parts = (part.limit(MOST_RECORDS + 1).subquery() for part in span.parts(select(audit_records.c.seq)))
        count = sum(connection.scalar(select(func.count()).select_from(part)) or 0 for part in parts)
    if count > MOST_RECORDS:
        hint = "Give a shorter period, or use `router audit report`."
        raise QueryLimit(f"The period has more than {MOST_RECORDS:,} audit records.", hint=hint, limit="records")
    return (quad for record in audit.records(since=span.since, until=span.until) for quad in _described(record))


def _described(record: Record) -> Iterator[Quad]:
    details, api = record.details, record.api
    cost = Money.parse(details["cost"]) if record.kind == "intent" and details.get("cost") else None
    properties = [
        ("rdf:type", term("audit:Record")),
        ("audit:id", record.id),
        ("audit:kind", record.kind),
        ("audit:at", record.at),
        ("audit:callId", record.call_id),
        ("audit:attempt", record.attempt),
        ("audit:runId", record.run_id),
        ("audit:agent", record.agent),
        ("audit:user", record.user),
        ("audit:actor", record.actor),
        ("audit:revision", record.revision),
        ("audit:api", api and NamedNode(iris.api_iri(api))),
        ("audit:version", NamedNode(iris.version_iri(api, record.version)) if api and record.version else None),
        ("audit:operation", _operation(record.operation) if api and record.operation else None),
        ("audit:outcome", record.outcome),
        ("audit:status", record.status),
        ("audit:latencyMs", None if record.latency_ms is None else Decimal(str(record.latency_ms))),
        ("audit:cost", cost.amount if cost else None),
        ("audit:currency", cost.currency if cost else None),
    ]
    if record.kind == "find":
        properties.append(("audit:confident", bool(details.get("confident"))))
        properties += [("audit:offered", _operation(name)) for name in offered_by(record)]
    return about(NamedNode(f"{iris.BASE}record:{record.id}"), properties)


def _operation(name: str) -> NamedNode:
    """A call to `accounts@3/list` is about the node of `accounts/list`."""
    api, _, own = name.partition("/")
    return NamedNode(iris.operation_iri(f"{api.partition('@')[0]}/{own}"))
