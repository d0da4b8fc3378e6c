"""Versions and revisions, and reading one."""

from router.catalog.revision import Catalog, Revision
from router.catalog.versions import Entry, Listing, Version

__all__ = ["Catalog", "Entry", "Listing", "Revision", "Version"]
