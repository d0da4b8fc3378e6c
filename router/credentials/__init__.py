"""Reads secrets, puts them where a spec says, and keeps them out of replies, errors and logs."""

from router.credentials.service import AuthenticatedRequest, AuthPlan, Credentials, open_transport
from router.credentials.signers import Signing

__all__ = ["AuthPlan", "AuthenticatedRequest", "Credentials", "Signing", "open_transport"]
