// Outside public data, an advisor may call only for the customer in its `customer` attribute.
//
// The call must show whose data it touches, by the manifest's `customer` fact. So a bulk operation or
// a search, which names no customer, is denied; and so is one that names only an account.
// An API with no classification is not public.
@id("advisor-own-customer")
forbid (principal in Role::"advisor", action == Action::"call", resource)
unless { resource has classification && resource.classification == "public" }
unless {
    context.facts has customer &&
    principal.hasTag("customer") &&
    principal.getTag("customer").contains(context.facts.customer)
};
