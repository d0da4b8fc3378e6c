"""Plumbing of the Python process: forks, interrupts, tracing, and the files that ship with the package."""
