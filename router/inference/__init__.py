"""Works out manifest entries from a spec, as an integration engineer would, each with its evidence."""

from router.inference.manifests import (
    rules_fingerprint,
    with_inferred_entries,
    without_inferred_entries,
)

__all__ = ["rules_fingerprint", "with_inferred_entries", "without_inferred_entries"]
