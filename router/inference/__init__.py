"""Works out manifest entries from a spec, as an integration engineer would, each with its evidence."""

from router.inference.manifests import (
    rules_fingerprint,
    with_inferred_entries,
    without_inferred_entries,
)
from router.inference.pack_files import load_packs, packs_fingerprint

__all__ = ["load_packs", "packs_fingerprint", "rules_fingerprint", "with_inferred_entries", "without_inferred_entries"]
