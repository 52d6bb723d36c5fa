"""The caller's table and target: checks, column kinds, and batches in the caller's type."""
