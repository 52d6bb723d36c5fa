"""Whether a feature's importance is real."""
