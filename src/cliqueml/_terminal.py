"""Text that is safe to print. The command's help imports this, so it must not load NumPy."""

import re


def printable(text: str) -> str:
    """Spell out control characters, so that a name cannot steer the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)
