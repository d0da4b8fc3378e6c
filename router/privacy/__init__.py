"""Replacing personal values with tokens for a model, and turning the tokens back."""

from router.privacy.shapes import classes_in

__all__ = ["classes_in"]
