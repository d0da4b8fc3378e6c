"""Replies that are made up from a spec, for the fakes in `router.testing` and for the console's trials."""
