"""The evidence page: one signed HTML file that tells of a call, a run or a conversation."""
