"""`Explanation` and its file format."""
