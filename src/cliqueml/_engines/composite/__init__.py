"""The engine for wrappers: ask each part's own engine, and combine the outputs."""
