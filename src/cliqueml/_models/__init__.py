"""One adapter per kind of model, the presets, and fitting fold models."""
