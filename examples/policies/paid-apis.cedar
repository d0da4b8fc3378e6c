// Only the research team may use an operation that costs money. To anyone else it does not exist,
// and a capability is served by its free providers. An operation with no declared cost counts as free.
@id("paid-apis-for-research")
forbid (principal, action, resource)
when { resource has cost && resource.cost.value.greaterThan(decimal("0.0")) }
unless { principal.hasTag("team") && principal.getTag("team").contains("research") };
