"""The Python process: forks, interrupts, cancellation, worker threads, garbage collection, tracing and data files."""
