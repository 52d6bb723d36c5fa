"""Where the model fails."""
