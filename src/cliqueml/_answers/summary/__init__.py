"""How good the model is, and which features matter overall."""
