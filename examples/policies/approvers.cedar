// A junior or a senior approves a payment of up to 10,000 GBP alone. Any other takes two seniors:
// a larger amount, another currency, zero or less, and a call whose amount cannot be read.
@id("one-approver-up-to-10000-GBP")
permit (principal, action == Action::"approve", resource)
when { principal in [Role::"junior", Role::"senior"] }
when {
    context.facts has amount &&
    context.facts.amount.currency == "GBP" &&
    context.facts.amount.value.greaterThan(decimal("0.0")) &&
    context.facts.amount.value.lessThanOrEqual(decimal("10000.0"))
};

@id("two-seniors-above-10000-GBP")
@approvers("2")
permit (principal in Role::"senior", action == Action::"approve", resource)
when { resource.kind == "payment" }
unless {
    context.facts has amount &&
    context.facts.amount.currency == "GBP" &&
    context.facts.amount.value.greaterThan(decimal("0.0")) &&
    context.facts.amount.value.lessThanOrEqual(decimal("10000.0"))
};

// Otherwise one junior could approve a change that removes the rules above.
@id("two-seniors-for-policy")
@approvers("2")
permit (principal in Role::"senior", action == Action::"approve", resource)
when { resource.kind == "policy" };
