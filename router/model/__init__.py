"""The results, errors and plain values that every other package shares. Nothing here does I/O."""
