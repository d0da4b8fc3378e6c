"""The keyring's types, under the names that the audit log gives them."""

from router.keyring import Keyring as AuditKeys
from router.keyring import KeySet as AuditKey

__all__ = ["AuditKey", "AuditKeys"]
