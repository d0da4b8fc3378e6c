"""From a goal to a partial order of calls, and running it."""
