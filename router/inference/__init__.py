"""Works out manifest entries from a spec, as an integration engineer would, each with its evidence."""

from router.inference.manifests import with_inferred_entries

__all__ = ["with_inferred_entries"]
