// The base for the other examples: every caller may discover and call everything.
// They only forbid, and a forbid always wins, so any of them can be loaded beside this one.
@id("everyone")
permit (principal, action, resource);
