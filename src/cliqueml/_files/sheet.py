"""What the readers share: the caller's overrides, and a sheet of text cells."""

from collections.abc import Sequence
from dataclasses import dataclass


class ReadError(ValueError):
    """A file cannot be read without guessing. The message names the place and the fix."""


@dataclass(frozen=True)
class Hints:
    """Each field that is None is inferred. `wanted` columns are never dropped as identifiers."""

    target: str | None = None
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_line: int | None = None
    skip_lines: Sequence[int] = ()
    sheet: str | None = None
    missing: Sequence[str] = ()
    date_order: str | None = None
    categorical: Sequence[str] = ()
    drop: Sequence[str] = ()
    label: str | None = None
    wanted: Sequence[str] = ()


@dataclass(frozen=True)
class Sheet:
    """The non-blank records of a file, each with its line number.

    `usual_decimal` is the decimal mark that the file's format implies, if any.
    """

    records: list[list[str]]
    lines: list[int]
    description: str
    usual_decimal: str | None
