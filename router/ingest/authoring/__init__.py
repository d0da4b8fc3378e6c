"""Helps a person to write a manifest, with a draft and with lint. Nothing here is stored."""
