"""Runs workflows, and keeps the runs that write or wait. `runner.py` is the way in."""
