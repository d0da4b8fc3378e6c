"""Moving the oldest records to files, and what is still asked of them afterwards."""
