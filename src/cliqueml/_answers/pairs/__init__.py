"""Which features work together."""
