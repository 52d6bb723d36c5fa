"""What the readers share: the caller's overrides, and a sheet of text cells."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cliqueml._cli.flags import FileFlags
from cliqueml._typing import Array


class ReadError(ValueError):
    """A file cannot be read without guessing. The message names the place and the fix."""


@dataclass(frozen=True)
class Hints(FileFlags):
    """The flags, and what the run needs. `wanted` columns are never dropped as identifiers."""

    target: str | None = None
    wanted: Sequence[str] = ()


@dataclass(frozen=True)
class Sheet:
    """A grid of text, held column after column in one array, so that one call tests every cell.

    `lines` and `widths` give each row's line in the file and its number of cells there.
    `usual_decimal` is the decimal mark that the file's format implies, or "".
    """

    cells: pa.Array
    lines: Array
    widths: Array
    description: str
    usual_decimal: str

    @cached_property
    def filled(self) -> Array:
        """Say which cells are not empty, as ``(rows, columns)``."""
        return np.asarray(pc.binary_length(self.cells)).reshape(-1, len(self.lines)).T > 0

    def text(self, j: int) -> pa.Array:
        return self.cells.slice(j * len(self.lines), len(self.lines))

    def row(self, k: int) -> list[str]:
        return list(self.cells[k :: len(self.lines)].to_pylist())

    def column(self, j: int) -> pd.Series:
        """Give a column, indexed by line."""
        return pd.Series(pd.arrays.ArrowStringArray(self.text(j)), self.lines)

    def keep(self, rows: Array) -> "Sheet":
        """Keep the rows where a mask is set."""
        if rows.all():
            return self
        cells = self.cells.filter(np.tile(rows, len(self.cells) // len(rows)))
        return replace(self, cells=cells, lines=self.lines[rows], widths=self.widths[rows])

    def trimmed(self) -> "Sheet":
        """Make all spaces plain, strip the cells, and drop the blank rows."""
        cells = self.cells
        content = bytes(cells.buffers()[2])
        if not content.isascii():
            cells = pc.replace_substring_regex(cells, "[\u00a0\u2000-\u200a\u202f]", " ")
            cells = pc.utf8_trim_whitespace(pc.utf8_trim(cells, " \u200b\ufeff"))
        elif any(space in content for space in b" \t\n\r\f\v"):
            cells = pc.ascii_trim_whitespace(cells)
        sheet = replace(self, cells=cells)
        return sheet.keep(np.asarray(sheet.filled.any(axis=1)))
