"""Adds search notes to operations, whether a person or a model writes them."""
