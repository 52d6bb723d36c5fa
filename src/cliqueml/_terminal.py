"""Text that is safe to print. The command's help imports this, so it must not load NumPy."""

import re

#: Control characters, Unicode's own line breaks, and the marks that reorder the rest of a line.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(line: str) -> str:
    """Spell out control characters, so that a name can neither steer the terminal nor add a line."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], line)
