"""Events, which are read from the sealed audit log and posted to destinations."""
