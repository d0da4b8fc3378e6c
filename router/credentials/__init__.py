"""Reading secrets, putting them where a spec says, and keeping them out of everything else."""

from router.credentials.service import AuthenticatedRequest, AuthPlan, Credentials, open_transport
from router.credentials.signers import Signing

__all__ = ["AuthPlan", "AuthenticatedRequest", "Credentials", "Signing", "open_transport"]
