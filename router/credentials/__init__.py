"""Reading secrets, putting them where a spec says, and keeping them out of everything else."""

from router.credentials.service import Authenticated, Credentials, Plan, open_transport
from router.credentials.signers import Signing

__all__ = ["Authenticated", "Credentials", "Plan", "Signing", "open_transport"]
