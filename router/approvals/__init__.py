"""Where people step in: calls that wait for approval, and suspensions."""
