"""Put error messages into the words of the command line.

An error is only text, which is rewritten by pattern. It names an option as ``name=`` or
``name=value``, and quotes every name of the user's.
"""

import ast
import re
from dataclasses import fields

from cliqueml._cli.flags import FitFlags, ModelFlags, SweepFlags
from cliqueml._note import NAMED_GROUPS, option

_FLAGS = [field.name for flags in (FitFlags, ModelFlags, SweepFlags) for field in fields(flags)]
_FLAGS += ["to", "below", "above", "unit"]
#: The forms that have no flag of their name.
_PHRASES = {
    NAMED_GROUPS.python: NAMED_GROUPS.command,
    "what='prediction'": "--what prediction",
}
_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_PARTS = re.compile(
    rf"(?<!\w)(?:(?P<phrase>{'|'.join(map(re.escape, _PHRASES))})"
    rf"|(?P<option>{'|'.join(_FLAGS)})=(?P<value>{_QUOTED}|\d+(?:\.\d+)?|True)?"
    rf"|{_QUOTED})"
)


def in_flags(text: str) -> str:
    return _PARTS.sub(_reword, text)


def _reword(part: re.Match[str]) -> str:
    if part["phrase"]:
        return _PHRASES[part["phrase"]]
    if not part["option"]:
        return part[0]
    value = part["value"]
    if value is None:
        space = " " if part.string.startswith(("(", "[", "{"), part.end()) else ""
        return option(part["option"]).command + space
    return option(part["option"], value if value[0].isdigit() else ast.literal_eval(value)).command
