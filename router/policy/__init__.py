"""Cedar policies: what a caller may discover, call, and call with nobody watching."""

from router.policy.engine import Policy, policy_of
from router.policy.hindsight import PastRevisionAccess
from router.policy.mismatches import policy_warnings
from router.policy.visibility import CallerAccess

__all__ = ["CallerAccess", "PastRevisionAccess", "Policy", "policy_of", "policy_warnings"]
