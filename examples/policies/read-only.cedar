// An agent with the role `read-only` neither finds nor calls an operation that changes data.
@id("read-only-agents")
forbid (principal in Role::"read-only", action, resource)
unless { resource.effect == "read" };
