"""The catalog as RDF: a view that can always be built again from SQL."""
