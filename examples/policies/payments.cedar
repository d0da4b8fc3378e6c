// A write needs a person's approval, unless it is known to move at most 1,000 GBP.
//
// The rule lists what may pass, so everything else waits: a larger amount, another currency, zero or
// less, and a write whose manifest declares no `amount` fact.
// Amounts are rounded up to four decimals, so 1000.00001 is over the threshold.
@id("payments-over-1000-GBP")
forbid (principal, action == Action::"call_unattended", resource)
when { resource.effect == "write" }
unless {
    context.facts has amount &&
    context.facts.amount.currency == "GBP" &&
    context.facts.amount.value.greaterThan(decimal("0.0")) &&
    context.facts.amount.value.lessThanOrEqual(decimal("1000.0"))
};
