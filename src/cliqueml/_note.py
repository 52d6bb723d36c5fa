"""A caution as data, so that the library, the command and the report can each word it."""

import shlex
from collections.abc import Hashable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

#: The kind of a note from a file before version 3, which keeps only its text in Python's words.
SAVED = "saved"
#: Whether notes and errors are shown to a user of the command, who knows its flags and not Python's options.
ON_COMMAND_LINE = ContextVar("on_command_line", default=False)


@dataclass(frozen=True)
class Term:
    """Words that differ between Python and the command line. Most name an option."""

    python: str
    command: str

    def __str__(self) -> str:
        """Give the words for the current reader, as an error message needs them."""
        return self.command if ON_COMMAND_LINE.get() else self.python


Text: TypeAlias = str | tuple[str | Term, ...]


def option(name: str, value: Any = None) -> Term:
    """Name an option and its value, or leave the value to the reader."""
    flag = f"--{name.replace('_', '-')}"
    if value is None:
        return Term(f"{name}=", flag)
    command = flag if value is True else f"{flag} {shlex.quote(str(value))}"
    return Term(f"{name}={value!r}", command)


NAMED_GROUPS = Term("feature_groups={name: columns}", "--feature-group NAME=COLUMN,COLUMN")
CROSS_VALIDATION = Term("explain", "a run without --model-file")


def fill(template: str, *parts: str | Term) -> tuple[str | Term, ...]:
    """Put a part at each ``{}``. The user's names go in parts, since they may hold braces."""
    first, *rest = template.split("{}")
    return (first, *(one for pair in zip(parts, rest, strict=True) for one in pair))


@dataclass(frozen=True)
class Note:
    """What happened, to which features or columns, and what mends it. ``str`` gives Python's words."""

    kind: str
    finding: Text
    advice: Text = ""
    features: Sequence[Hashable] = ()
    #: A caution is also raised as a warning. Any other note only says what we chose.
    is_caution: bool = True

    def __str__(self) -> str:
        return f"{_written(self.finding)} {_written(self.advice)}".rstrip()

    def shown(self) -> str:
        """Word the note for the current reader: with flags on the command line."""
        texts = (_written(text, ON_COMMAND_LINE.get()) for text in (self.finding, self.advice))
        return " ".join(texts).rstrip()

    def after(self, opening: str) -> Self:
        parts = (self.finding,) if isinstance(self.finding, str) else self.finding
        return replace(self, finding=(opening, *parts))

    def to_file(self) -> dict[str, Any]:
        both = {"finding": self.finding, "advice": self.advice}
        texts = {name: [_written(text), _written(text, True)] for name, text in both.items()}
        return {"kind": self.kind, "features": list(map(str, self.features)), **texts}

    @classmethod
    def from_file(cls, entry: dict[str, Any]) -> Self:
        finding, advice = ((Term(*entry[name]),) for name in ("finding", "advice"))
        return cls(entry["kind"], finding, advice, entry["features"])


def _written(text: Text, as_command: bool = False) -> str:
    if isinstance(text, str):
        return text
    return "".join(
        part if isinstance(part, str) else part.command if as_command else part.python
        for part in text
    )
