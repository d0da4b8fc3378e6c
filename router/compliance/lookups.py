"""What a provider needs in order to find a request whose outcome the router does not know."""

from router.audit.reconciliation import unsettled_record
from router.catalog import Catalog
from router.compliance.listing import Revealer
from router.compliance.reports import recorded_entry
from router.controls.approvals import amount_and_payee
from router.model.compliance import UnsettledRequest
from router.model.errors import NotFound
from router.store.database import Database


def unsettled_request(revealer: Revealer, database: Database, catalog: Catalog, call_id: str) -> UnsettledRequest:
    """Reveal the request of an unsettled call. A settled one is refused, so this reveals no other call's values."""
    with database.read() as connection:
        is_id = isinstance(call_id, str) and call_id.isprintable()
        unsettled = unsettled_record(connection, call_id) if is_id else None
    if unsettled is None:
        raise NotFound(f"No unsettled call has the id {call_id!r}.", hint="Someone may have settled it meanwhile.")
    intents = list(revealer.audit.records(call_id=call_id, kind="intent", operation=unsettled.operation))
    # Only the first request to a provider holds the facts.
    [first] = revealer.reveal(intents[:1])
    personal = first.personal or {}
    amount, payee = amount_and_payee(personal.get("facts", {}).get(first.operation) or {})
    bound = personal.get("bound") or {}
    entry = recorded_entry(catalog, first)
    header = entry.config.idempotency_header if entry else None
    names = (header.lower(), f"header.{header.lower()}") if header else ()
    return UnsettledRequest(
        call_id=call_id,
        operation=first.operation or "",
        server=first.details.get("server"),
        sent_at=tuple(intent.at for intent in intents),
        idempotency_header=header,
        idempotency_key=next((str(value) for name, value in bound.items() if name.lower() in names), None),
        amount=amount,
        payee=payee,
        arguments=personal.get("arguments") or {},
        bound=bound,
        erased=first.erased,
    )
