// Once a run has read restricted data, it may call only APIs that are classified as internal or restricted.
//
// The rule lists where the data may go, so an API with no classification counts as outside.
@id("restricted-data-stays-inside")
forbid (principal, action == Action::"call", resource)
when { context.run.classifications.contains("restricted") }
unless { resource has classification && ["internal", "restricted"].contains(resource.classification) };

// A request that carries an IBAN or a card number stays inside too, wherever the agent got it.
@id("account-numbers-stay-inside")
forbid (principal, action == Action::"call", resource)
when { context.carries.containsAny(["AccountNumber", "CardNumber", "Iban"]) }
unless { resource has classification && ["internal", "restricted"].contains(resource.classification) };
