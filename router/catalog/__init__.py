"""Stores API versions and numbered revisions of the catalog, and reads them back."""

from router.catalog.revision import Catalog, Revision
from router.catalog.versions import Entry, Listing, Version

__all__ = ["Catalog", "Entry", "Listing", "Revision", "Version"]
