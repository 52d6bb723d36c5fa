"""Where a feature matters."""
