"""Questions put to the audit log: lists, reports, stories, replay and simulation."""
