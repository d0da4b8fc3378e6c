"""What a search by customer can and cannot cover, and the export for a subject access request."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime

from router.audit.customers import CUSTOMERS, CustomerHash, named_in
from router.catalog import Revision
from router.compliance.listing import Revealed, Revealer
from router.exact import paths
from router.model.compliance import DisclosedRecord, SubjectAccess
from router.model.results import Operation

ARCHIVED = "Archived records, in a listing. Holds, erasure and the export do reach their personal values."
_SHARED = "Its call or run is also about another customer, or may have been before an erasure."
_ERASED = "Its personal values were erased."
_CALLER_ATTRIBUTES = "attributes"


def not_covered(revision: Revision, attribute: str | None) -> tuple[str, ...]:
    """Say in sentences what a search by customer cannot find, given today's manifests and settings."""
    operations = list(revision.operations())
    totals = Counter(operation.api for operation in operations)
    uncovered = Counter(operation.api for operation in operations if not _is_covered(revision, operation))
    apis = [
        api if count == totals[api] else f"{api} ({count} of {totals[api]} operations)"
        for api, count in sorted(uncovered.items())
    ]
    unless = f", unless the caller had the attribute `{attribute}`" if attribute else ""
    others = (
        f"by a caller without the attribute `{attribute}`" if attribute else "while `audit.customer_attribute` is unset"
    )
    return (
        *([f"Calls to operations that no manifest's `customer` covers{unless}: {', '.join(apis)}."] if apis else []),
        f"Asks, finds and plans made {others}.",
        "Calls that were refused or failed before a reply could name the customer, if nothing else named them.",
        "Records written before the key or the setting was in force, and those whose values expired or were erased.",
    )


def _is_covered(revision: Revision, operation: Operation) -> bool:
    """Say whether the manifest's `customer` applies to an operation.

    It does not if the operation lacks the arguments that it names. An empty `customer` means that there is none.
    """
    places = revision.config(operation).customer
    if places is None or places.reply or not places.arguments:
        return places is not None
    entry = revision.entry(operation.id)
    assert entry
    return any(
        not start
        or start in entry.config.bind
        or (entry.spec.body if start == "body" else entry.spec.argument_for(start))
        for start in map(paths.first_field, places.arguments)
    )


def subject_access(revealer: Revealer, customer: str, now: datetime, gaps: tuple[str, ...]) -> SubjectAccess:
    """List every record about a customer, with the personal values of those that are about nobody else.

    The values of a shared call cannot be split by customer, so they are withheld whole. So are a run's question, code
    and answer if any of its calls was shared or was about someone else.
    """
    audit, stubs = revealer.audit, revealer.audit.archives.stubs
    audit.seal()
    about = stubs.about(CustomerHash.of(audit.keys.current(), customer)).by_seq
    records = list(revealer.reveal(about[seq] for seq in sorted(about, key=lambda seq: (about[seq].at, seq))))
    shared_calls = _with_linked_calls(
        records, {record.call_id for record in records if _names_others(record, customer)}
    )
    shared_runs = {
        run_id
        for run_id in {record.run_id for record in records if record.run_id and not record.call_id}
        if any(
            _names_others(other, customer)
            for other in revealer.reveal([*audit.records(run_id=run_id), *stubs.of_run(run_id)])
        )
    }

    def is_shared(record: Revealed) -> bool:
        if record.call_id:
            return record.call_id in shared_calls
        return record.run_id in shared_runs or _names_others(record, customer)

    disclosed = tuple(_disclosed(record, is_shared(record)) for record in records)
    return SubjectAccess(customer=customer, made_at=now, records=disclosed, not_covered=gaps)


def _names_others(record: Revealed, customer: str) -> bool:
    return record.erased or any(named != customer for named in named_in(record.personal))


def _with_linked_calls(records: Sequence[Revealed], call_ids: set[str | None]) -> set[str | None]:
    """Add the calls that made the same request as one of these: under its approval, or under its idempotency key."""
    links = {link for record in records if record.call_id in call_ids for link in _links(record)}
    return call_ids | {record.call_id for record in records if not links.isdisjoint(_links(record))}


def _links(record: Revealed) -> Iterable[str]:
    return filter(None, [record.call_id, record.details.get("first"), record.details.get("approval")])


def _disclosed(record: Revealed, is_shared: bool) -> DisclosedRecord:
    values = {
        name: value for name, value in (record.personal or {}).items() if name not in (CUSTOMERS, _CALLER_ATTRIBUTES)
    }
    withheld = _ERASED if record.erased else _SHARED if is_shared and values else None
    return DisclosedRecord(
        at=record.at,
        id=record.id,
        kind=record.kind,
        call_id=record.call_id,
        agent=record.agent,
        operation=record.operation,
        outcome=record.outcome,
        values={} if withheld else values,
        withheld=withheld,
    )
