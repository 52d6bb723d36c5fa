"""Cautions about a result, and statements of what we chose."""
