"""Call a fitted model: the columns that it takes, and what its outputs mean."""
