// Only the fraud team is shown card numbers and national ids, in any reply.
@id("cards-for-fraud-team")
forbid (principal, action == Action::"reveal", resource)
when { ["CardNumber", "NationalId"].contains(context.class) }
unless { principal in Role::"fraud" };
