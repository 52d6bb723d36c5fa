"""The entry points, and the classes that users hold. They are thin: the work is done below."""
