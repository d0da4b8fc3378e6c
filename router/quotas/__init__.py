"""Rate limits and budgets, reserved before a request is sent, and what providers say of their own limits."""
