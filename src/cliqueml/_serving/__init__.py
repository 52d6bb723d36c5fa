"""Prepare a model once, to explain rows as they come."""
