"""Reproduce the CLIQUE paper through the public API: ``python -m reproduce``."""
