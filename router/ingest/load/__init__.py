"""Reads specs and manifests, checks them, and builds versions. Nothing here changes what is served."""
