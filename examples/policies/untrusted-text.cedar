// Once a run has read text that an outsider could have written, a person approves each of its writes.
//
// Such text can hold instructions that a model obeys. Give its sources `untrusted: true` in their manifests.
@id("writes-after-untrusted-text")
forbid (principal, action == Action::"call_unattended", resource)
when { resource.effect == "write" && context.run.classifications.contains("untrusted") };
