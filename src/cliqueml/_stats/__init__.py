"""Statistics on arrays and columns. Nothing here knows of a model or a result."""
