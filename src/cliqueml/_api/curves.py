"""ICE and partial dependence curves."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._printout import Printout, as_html, as_text
from cliqueml._typing import Array


@dataclass(frozen=True, eq=False, repr=False)
class Curves:
    """The model's output as one feature moves over its grid. Get one from `curves`.

    Attributes
    ----------
    feature : hashable
        The feature's name.
    grid : Index of shape (n_values,)
        Its distinct grid values, ascending, with missing last.
    ice : ndarray of shape (n_outputs, n_rows, n_values)
        Each row's prediction or class probability. NaN in rows that no split held out.
    classes : list or None
        The class of each output, for classifiers.
    times : list or None
        The time of each output, for survival curves.
    """

    feature: Hashable
    grid: pd.Index
    ice: Array
    classes: list[Any] | None
    times: list[float] | None = None

    @property
    def pdp(self) -> Array:
        """Partial dependence: the mean of `ice` over rows, of shape (n_outputs, n_values)."""
        return np.asarray(np.nanmean(self.ice, axis=1))

    def to_frame(self) -> pd.DataFrame:
        """Give `pdp` with one line per grid value, and one column per class, time or output."""
        return pd.DataFrame(self.pdp.T, self.grid, self.classes or self.times)

    def _printout(self) -> Printout:
        return [f"Curves over {self.ice.shape[1]:,} rows. Partial dependence:", self.to_frame()]

    def __repr__(self) -> str:
        heading, table = self._printout()
        return as_text([heading, *str(table).split("\n")])  # pandas shortens a large table.

    def _repr_html_(self) -> str:
        return as_html(self._printout())
