"""Average a row's answers: first over the splits that hold it out, then over repeats."""

from __future__ import annotations

import numpy as np

from cliqueml._typing import Array


class Tally:
    """After `finish`, rows that nothing scored are NaN in `values` and `fit`, and -1 in `fold`."""

    values: Array

    def __init__(self, n_rows: int, n_features: int) -> None:
        self.fold = np.full(n_rows, -1, dtype=np.int64)
        self.fit = np.zeros((n_rows, 3))
        self.stderr: Array | None = None
        self._shape = (n_rows, n_features)
        self._sum: Array | None = None
        self._count, self._total, self._repeats = np.zeros((3, n_rows))
        self._squares: Array | None = None

    def start_repeat(self) -> None:
        self._close_repeat()
        self._sum = np.zeros(self._shape)

    def add(self, rows: Array, fold: int, values: Array, fit: Array) -> None:
        assert self._sum is not None
        at = slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] == len(rows) - 1 else rows
        self._sum[at] += values
        self._count[at] += 1
        self.fit[at] += fit
        self.fold[at] = np.where(self.fold[at] < 0, fold, self.fold[at])

    def _close_repeat(self) -> None:
        if self._sum is None:
            return
        new, scored, first = self._sum, self._count > 0, not self._repeats.any()
        if self._count.max() > 1:
            new /= np.maximum(self._count, 1)[:, None]
        self._repeats += scored
        if first:
            self.values = new
        else:  # Welford's update, which keeps exact zeros exact.
            n = np.maximum(self._repeats, 1)[:, None]
            new -= self.values
            new[~scored] = 0
            self.values += new / n
            squares = np.square(new, out=new) * ((n - 1) / n)
            self._squares = squares if self._squares is None else self._squares + squares
        self._total += self._count
        self._count[:] = 0
        self._sum = None

    def finish(self) -> None:
        self._close_repeat()
        self.values[self._total == 0] = np.nan
        self.fit /= np.where(self._total > 0, self._total, np.nan)[:, None]
        if self._squares is not None:
            n = np.where(self._repeats > 1, self._repeats, np.nan)[:, None]
            self.stderr = np.sqrt(self._squares / (n * (n - 1)))
