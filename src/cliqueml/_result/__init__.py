"""What a result stores, and its file."""
