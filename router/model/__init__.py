"""Values, errors and settings that every other package shares. Nothing here does I/O over a network."""
