"""Put a note, which is stored in Python's words, into those of the command line.

A note names an option as ``name=`` or ``name=value``, and quotes every name of the user's.
"""

import ast
import re
import shlex
from dataclasses import fields

from cliqueml._cli.flags import FitFlags, ModelFlags, SweepFlags

_FLAGS = {
    field.name: f"--{field.name.replace('_', '-')}"
    for flags in (FitFlags, ModelFlags, SweepFlags)
    for field in fields(flags)
}
_GROUP = "--feature-group NAME=COLUMN,COLUMN"
#: What no rule gives: forms without a flag of their name, and the notes in files of 1.0.0.
_PHRASES = {
    "features={name: columns}": _GROUP,
    "feature_groups={name: columns}": _GROUP,
    "settings['collinear_sets']": "collinear_sets, in the settings of --json",
    "explain, which cross-validates": "a run without --model-file, which cross-validates",
    "as a group in features.": f"as a group in {_GROUP}.",
    "pass groups to keep": "pass --groups to keep",
    "set task to 'regression'": "pass --task regression",
    "grid='midpoint' or 'all'": "--grid midpoint or --grid all",
}
_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_PARTS = re.compile(
    rf"(?<!\w)(?:(?P<phrase>{'|'.join(map(re.escape, _PHRASES))})"
    rf"|(?P<option>{'|'.join(_FLAGS)})=(?P<value>{_QUOTED}|\d+(?:\.\d+)?|True)?"
    rf"|{_QUOTED})"
)


def printable(text: str) -> str:
    """Spell out control characters, so that a name cannot steer the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


def in_flags(note: str) -> str:
    return _PARTS.sub(_reword, note)


def _reword(part: re.Match[str]) -> str:
    if part["phrase"]:
        return _PHRASES[part["phrase"]]
    if not part["option"]:
        return part[0]
    flag = _FLAGS[part["option"]]
    if part["value"] is None:
        return flag + " " * part.string.startswith(("(", "[", "{"), part.end())
    if part["value"] == "True":
        return flag
    is_text = part["value"][0] in "'\""
    return f"{flag} {shlex.quote(ast.literal_eval(part['value'])) if is_text else part['value']}"
