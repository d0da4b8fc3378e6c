"""Telling people: events that are read from the sealed audit log and posted to destinations."""
