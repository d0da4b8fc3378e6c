"""The search index: a view of the catalog that persists, and is updated one API at a time."""
