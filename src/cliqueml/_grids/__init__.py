"""The values that replace each feature, and their weights."""
