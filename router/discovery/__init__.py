"""From an intent to candidates, and from a candidate to what a model needs to call it."""
