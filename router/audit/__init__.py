"""The audit log: who did what, for whom, and why it was allowed."""

from router.audit.bundles import Bundle, verify_bundle
from router.audit.chain import Checkpoint
from router.audit.holds import Hold
from router.audit.log import AuditLog
from router.audit.records import Event, Record, new_id
from router.audit.retention import Erasure
from router.audit.verification import Fault, Verification

__all__ = [
    "AuditLog",
    "Bundle",
    "Checkpoint",
    "Erasure",
    "Event",
    "Fault",
    "Hold",
    "Record",
    "Verification",
    "new_id",
    "verify_bundle",
]
