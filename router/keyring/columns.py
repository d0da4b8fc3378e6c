"""The columns that hold what `Keyring.encrypt` returns. Retiring a key encrypts each of them again."""

from router.store.tables import (
    approvals,
    confirmations,
    console_state,
    conversations,
    idempotency,
    tokens,
    workflow_runs,
)

ENCRYPTED = (
    approvals.c.request,
    confirmations.c.request,
    console_state.c.content,
    conversations.c.content,
    idempotency.c.request,
    idempotency.c.result,
    tokens.c.content,
    workflow_runs.c.content,
)
"""The owner of each value is its row's primary key."""
