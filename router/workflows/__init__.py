"""Runs workflows, and keeps the runs that write or wait. Start with `runner.py`."""
