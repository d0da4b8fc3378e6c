"""Changes what is served: onboarding, `apply` and `sync`, and the review of what they propose."""
