"""Put notes and errors into the words of the command line.

Errors, and the notes in an older file, are only text, which is rewritten by pattern. Such text
names an option as ``name=`` or ``name=value``, and quotes every name of the user's.
"""

import ast
import re
from dataclasses import fields, replace

from cliqueml._cli.flags import FitFlags, ModelFlags, SweepFlags
from cliqueml._note import COLLINEAR_SETS, CROSS_VALIDATION, NAMED_GROUPS, SAVED, Note, option

_FLAGS = [field.name for flags in (FitFlags, ModelFlags, SweepFlags) for field in fields(flags)]
_FLAGS += ["to", "below", "above", "unit"]
#: What no rule gives: forms without a flag of their name, and the notes in files of 1.0.0.
_PHRASES = {
    **{term.python: term.command for term in (NAMED_GROUPS, COLLINEAR_SETS)},
    "explain, which cross-validates": f"{CROSS_VALIDATION.command}, which cross-validates",
    "features={name: columns}": NAMED_GROUPS.command,
    "as a group in features.": f"as a group in {NAMED_GROUPS.command}.",
    "pass groups to keep": "pass --groups to keep",
    "set task to 'regression'": "pass --task regression",
    "class_weight=None": "--class-weight none",
    "what='prediction'": "--what prediction",
    "grid='midpoint' or 'all'": "--grid midpoint or --grid all",
}
_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_PARTS = re.compile(
    rf"(?<!\w)(?:(?P<phrase>{'|'.join(map(re.escape, _PHRASES))})"
    rf"|(?P<option>{'|'.join(_FLAGS)})=(?P<value>{_QUOTED}|\d+(?:\.\d+)?|True)?"
    rf"|{_QUOTED})"
)


def for_command(note: Note) -> Note:
    if note.kind == SAVED:
        return replace(note, finding=in_flags(str(note)))
    return note.worded(as_command=True)


def in_flags(text: str) -> str:
    return _PARTS.sub(_reword, text)


def _reword(part: re.Match[str]) -> str:
    if part["phrase"]:
        return _PHRASES[part["phrase"]]
    if not part["option"]:
        return part[0]
    value = part["value"]
    if value is None:
        space = " " * part.string.startswith(("(", "[", "{"), part.end())
        return option(part["option"]).command + space
    return option(part["option"], value if value[0].isdigit() else ast.literal_eval(value)).command
