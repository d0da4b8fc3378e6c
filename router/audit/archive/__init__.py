"""Moving the oldest records to files, and reading and verifying them there."""
