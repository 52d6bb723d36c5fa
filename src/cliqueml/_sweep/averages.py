"""Average each row's answers: first over the splits that hold it out, then over repeats."""

import numpy as np

from cliqueml._typing import Array


class RowMeans:
    """The mean of one answer, ``(rows, ...)``. Rows that nothing scored come out as NaN."""

    def __init__(self, n_rows: int, with_stderr: bool) -> None:
        self._with_stderr = with_stderr
        self._sum: Array | None = None
        self._mean: Array | None = None
        self._squares: Array | None = None
        self._splits = np.zeros(n_rows)
        self._repeats = np.zeros(n_rows)
        self._repeat = 0

    def add(self, rows: Array, answer: Array, repeat: int) -> None:
        """Add the answer for some ascending, distinct rows. The array may be kept and changed."""
        if repeat != self._repeat:
            self._end_repeat()
            self._repeat = repeat
        at = slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] == len(rows) - 1 else rows
        self._splits[at] += 1
        can_keep = answer.flags.owndata and answer.flags.carray
        if self._sum is None and len(rows) == len(self._splits) and can_keep:
            self._sum = np.add(answer, 0.0, out=answer)  # As in any other sum, -0 becomes 0.
            return
        if self._sum is None:
            # Zeros that are read before they are written would cost each page two faults.
            self._sum = np.full((len(self._splits), *answer.shape[1:]), 0.0)
        self._sum[at] += answer

    def _end_repeat(self) -> None:
        if self._sum is None:
            return
        new = self._sum.T  # Rows come last, so that one number for each broadcasts.
        scored = self._splits > 0
        if self._splits.max() > 1:
            new /= np.maximum(self._splits, 1)
        self._repeats += scored
        if self._mean is None:
            self._mean = new
        else:  # Welford's update, which keeps exact zeros exact.
            n = np.maximum(self._repeats, 1)
            new -= self._mean
            new[..., ~scored] = 0
            self._mean += new / n
            if self._with_stderr:
                squares = np.square(new, out=new) * ((n - 1) / n)
                self._squares = squares if self._squares is None else self._squares + squares
        self._splits[:] = 0
        self._sum = None

    def mean(self) -> Array:
        self._end_repeat()
        assert self._mean is not None
        self._mean.T[self._repeats == 0] = np.nan
        return self._mean.T

    def stderr(self) -> Array | None:
        """Give the standard error of `mean` over the repeats, if there were several."""
        n = np.where(self._repeats > 1, self._repeats, np.nan)
        return None if self._squares is None else np.sqrt(self._squares / (n * (n - 1))).T
