"""The tree engine: one tree format, one reader per library, and the compiled walk."""
