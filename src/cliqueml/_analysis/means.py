"""Weighted means and their sampling error, with rows of one group counted as one draw."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from cliqueml._typing import Array


@dataclass(frozen=True)
class Design:
    """Each row's weight and, if rows come in groups, its group number."""

    weights: Array
    groups: Array | None = None

    def take(self, rows: Array) -> Design:
        return Design(self.weights[rows], None if self.groups is None else self.groups[rows])

    def per_unit(self, terms: Array) -> Array:
        """Sum per-row terms over each independent unit."""
        if self.groups is None:
            return terms
        sums = pd.DataFrame(terms).groupby(self.groups, sort=False).sum().to_numpy()
        return sums.reshape(-1, *terms.shape[1:])

    def n_units(self) -> float:
        """Give the number of equally weighted independent units that would be as precise."""
        weights = self.per_unit(self.weights)
        return float(weights.sum() ** 2 / np.square(weights).sum()) if weights.any() else 0.0


def t_quantile(degrees: float | Array, level: float = 0.95) -> Array:
    return np.asarray(special.stdtrit(degrees, 0.5 + level / 2))


def mean_interval(values: Array, design: Design) -> tuple[Array, Array, Array]:
    """Give each column's mean and 95% interval.

    Importance is skewed, so the t interval is corrected by Hall's (1992) transformation.
    """
    shares = design.weights / design.weights.sum()
    mean, n = shares @ values, design.n_units()
    if n < 2 - 1e-9:
        return mean, mean * np.nan, mean * np.nan
    terms = design.per_unit((values - mean) * shares[:, None])
    variance = np.einsum("ij,ij->j", terms, terms)
    terms = terms / np.where(variance > 0, np.sqrt(variance), 1)
    a = np.einsum("ij,ij,ij->j", terms, terms, terms) / 3
    error, t = np.sqrt(variance * n / (n - 1)), t_quantile(n - 1)

    def untransformed(quantile: Array) -> Array:
        tiny = np.abs(a) < 1e-8
        return np.where(
            tiny, quantile, (np.cbrt(1 + 3 * a * (quantile - a / 2)) - 1) / np.where(tiny, 1, a)
        )

    return mean, mean - error * untransformed(t), mean - error * untransformed(-t)


def summarise(values: Array, design: Design, names: pd.Index) -> pd.DataFrame:
    """Summarise each feature over these rows, most important first."""
    table = np.full((values.shape[1], 5), np.nan)
    step = max(1, 2_000_000 // max(1, len(values)))  # Columns at a time, to bound the temporaries.
    for start in range(0, values.shape[1] if design.weights.any() else 0, step):
        part = values[:, start : start + step]
        shares = design.weights / design.weights.sum()
        zeros = np.average(part == 0, axis=0, weights=design.weights)
        table[start : start + step] = np.column_stack(
            [*mean_interval(part, design), shares @ np.abs(part), zeros]
        )
    frame = pd.DataFrame(table, names, ["mean", "ci_low", "ci_high", "mean_abs", "share_zero"])
    return frame.sort_values("mean", ascending=False, kind="stable")
