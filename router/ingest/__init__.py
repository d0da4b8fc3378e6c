"""From sources to revisions."""
