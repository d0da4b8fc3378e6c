"""The REST routes. Each is a few lines over the facade."""
