"""What can stop a call that policy permits: approvals, suspensions, limits and the circuit breaker."""
