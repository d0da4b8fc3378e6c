"""Everything that changes the catalog, in four parts: `load`, `publish`, `authoring` and `notes`."""
