"""Cedar policies: what a caller may discover, call, and call with nobody watching."""

from router.policy.access import CallerAccess, PastRevisionAccess
from router.policy.engine import Policy, policy_of
from router.policy.mismatches import policy_warnings

__all__ = ["CallerAccess", "PastRevisionAccess", "Policy", "policy_of", "policy_warnings"]
