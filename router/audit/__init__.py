"""The audit log: who did what, for whom, and why it was allowed."""

from router.audit.log import AuditLog
from router.audit.records import Event, Record, new_id

__all__ = ["AuditLog", "Event", "Record", "new_id"]
