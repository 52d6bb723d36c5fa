"""Weighted means and their sampling error, with rows of one group counted as one draw."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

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
        return sums.reshape(len(sums), *terms.shape[1:])

    def mean_and_terms(self, values: Array) -> tuple[Array, Array]:
        """Give each column's mean, and each unit's part in the error of that mean."""
        shares = self.weights / self.weights.sum()
        mean = shares @ values
        return mean, self.per_unit((values - mean) * shares[:, None])

    def n_units(self) -> float:
        """Give the number of equally weighted independent units that would be as precise."""
        weights = self.per_unit(self.weights)
        return float(weights.sum() ** 2 / np.square(weights).sum()) if weights.any() else 0.0


def weigh_rows(by_class: Mapping[Any, float], classes: Array, weights: Array | None) -> Array:
    """Multiply the rows' weights by those of their `classes`, which are positions."""
    return np.asarray(
        np.array(list(by_class.values()))[classes] * (1 if weights is None else weights)
    )


def t_quantile(degrees: float | Array) -> Array:
    return np.asarray(special.stdtrit(degrees, 0.975))  # For a 95% interval.


def mean_interval(values: Array, design: Design) -> tuple[Array, Array, Array]:
    """Give each column's mean and 95% interval."""
    return _skewed_interval(*_error_moments(values, design), design.n_units())


def interval_p_value(values: Array, design: Design) -> Array:
    """Invert `mean_interval`: this is under 5% just when the interval lies above zero."""
    mean, squares, cubes = _error_moments(values, design)
    n = design.n_units()
    error, a = _error_and_skew(squares, cubes, n)
    t = np.clip(mean, -1e9 * error, 1e9 * error) / np.maximum(error, 1e-300)
    return np.asarray(2 * special.stdtr(n - 1, -(t + a * t**2 + a**2 * t**3 / 3 + a / 2)))


def _error_moments(values: Array, design: Design) -> tuple[Array, Array, Array]:
    """Give each column's mean, and the summed squares and cubes of the units' parts in its error."""
    mean, terms = design.mean_and_terms(values)
    return mean, *_squares_and_cubes(terms)


def _squares_and_cubes(terms: Array) -> tuple[Array, Array]:
    return np.einsum("ij,ij->j", terms, terms), np.einsum("ij,ij,ij->j", terms, terms, terms)


def _error_and_skew(squares: Array, cubes: Array, n: float) -> tuple[Array, Array]:
    """Give a mean's standard error, and a third of its skewness."""
    return np.sqrt(squares * n / (n - 1)), cubes / np.maximum(squares**1.5, 1e-300) / 3


def mean_gap(
    values: Array, first: Array, second: Array, design: Design
) -> tuple[float, float, float]:
    """Give the mean of the `second` rows less the `first`, its standard error and degrees of freedom.

    A group may have rows on both sides.
    """
    terms = np.zeros(len(values))
    gap = 0.0
    for sign, rows in ((-1, first), (1, second)):
        shares = design.weights[rows] / design.weights[rows].sum()
        mean = shares @ values[rows]
        terms[rows] = sign * shares * (values[rows] - mean)
        gap += sign * mean
    n = min(design.take(first).n_units(), design.take(second).n_units())
    variance = np.square(design.per_unit(terms)).sum() * n / max(n - 1, 1e-9)
    return gap, float(np.sqrt(variance)), n - 1


def two_sample_interval(
    first: Array, second: Array, first_design: Design, second_design: Design, same_groups: bool
) -> tuple[Array, Array, Array]:
    """Give each column's mean in `second` less that in `first`, and Welch's 95% interval.

    With `same_groups`, a number names one group on both sides, where its errors can cancel.
    """
    errors = []
    means = []
    variances = []
    degrees = []
    for values, design in ((first, first_design), (second, second_design)):
        mean, terms = design.mean_and_terms(values)
        means.append(mean)
        n = design.n_units()
        degrees.append(n - 1 if n > 2 - 1e-9 else np.nan)
        variances.append(np.square(terms).sum(axis=0) * n / degrees[-1])
        if same_groups and design.groups is not None:
            errors.append(pd.DataFrame(terms * np.sqrt(n / degrees[-1]), pd.unique(design.groups)))
    total = variances[0] + variances[1]
    share = np.where(total > 0, variances[0] / np.maximum(total, 1e-300), 0.5)
    freedom = 1 / (share**2 / degrees[0] + (1 - share) ** 2 / degrees[1])
    if len(errors) == 2 and errors[0].index.isin(errors[1].index).any():
        total = np.square(errors[1].sub(errors[0], fill_value=0).to_numpy()).sum(axis=0)
        freedom = np.min(degrees)
    reach = np.sqrt(total) * t_quantile(freedom)
    gap = means[1] - means[0]
    return gap, gap - reach, gap + reach


def _skewed_interval(
    mean: Array, squares: Array, cubes: Array, n: float
) -> tuple[Array, Array, Array]:
    """Give a t interval with Hall's (1992) correction, because importance is skewed."""
    if n < 2 - 1e-9:
        return mean, mean * np.nan, mean * np.nan
    error, a = _error_and_skew(squares, cubes, n)
    t = t_quantile(n - 1)

    def untransformed(quantile: Array) -> Array:
        tiny = np.abs(a) < 1e-8
        bent = (np.cbrt(1 + 3 * a * (quantile - a / 2)) - 1) / np.where(tiny, 1, a)
        return np.where(tiny, quantile, bent)

    return mean, mean - error * untransformed(t), mean - error * untransformed(-t)


def summarise(values: Array, design: Design, names: pd.Index) -> pd.DataFrame:
    """Summarise each feature over these rows, most important first."""
    table = np.full((values.shape[1], 5), np.nan)
    step = max(1, 2_000_000 // max(1, len(values)))  # Columns at a time, to bound the temporaries.
    for start in range(0, values.shape[1] if design.weights.any() else 0, step):
        part = values[:, start : start + step]
        shares = design.weights / design.weights.sum()
        zeros = np.average(_are_zero(part), axis=0, weights=design.weights)
        interval = mean_interval(part, design)
        table[start : start + step] = np.column_stack([*interval, shares @ np.abs(part), zeros])
    return summary_table(table, names)


def _are_zero(values: Array) -> Array:
    """Mark each column's zeros. One engine may leave 1e-17 where another gives exactly 0."""
    sample = np.sort(np.abs(values[:: max(1, len(values) // 500)]), axis=0)
    large = sample[int(0.99 * (len(sample) - 1))]
    return np.asarray(np.abs(values) <= 1e-12 * large)


def summary_table(table: Array, names: pd.Index) -> pd.DataFrame:
    frame = pd.DataFrame(table, names, ["mean", "ci_low", "ci_high", "mean_abs", "share_zero"])
    return frame.sort_values("mean", ascending=False, kind="stable")


def moments(values: Array) -> Array:
    """Reduce a block of rows to what `summarise_blocks` needs, one column per feature."""
    mean = values.mean(axis=0)
    squares, cubes = _squares_and_cubes(values - mean)
    sizes = np.abs(values).sum(axis=0)
    zeros = _are_zero(values).sum(axis=0)
    return np.array([np.full(len(mean), len(values)), mean, squares, cubes, sizes, zeros])


def pooled_moments(first: Array, second: Array) -> Array:
    """Give the `moments` of two blocks of rows taken together."""
    counts, means, squares, cubes, sizes, zeros = np.stack([first, second], axis=1)
    mean = np.average(means, axis=0, weights=counts)
    shift = means - mean
    cubes = cubes + 3 * shift * squares + counts * shift**3
    squares = squares + counts * shift**2
    pooled: Array = np.sum([counts, means, squares, cubes, sizes, zeros], axis=1)
    pooled[1] = mean
    return pooled


def summarise_blocks(blocks: Array, weights: Array, names: pd.Index) -> pd.DataFrame:
    """Give the summary of all rows from the `moments` of each block, and its rows' weight."""
    counts, means, squares, cubes, sizes, zeros = blocks.transpose(1, 0, 2)
    shares = weights / (weights @ counts[:, 0])
    mean = shares @ (counts * means)
    shift = means - mean
    cubes = shares**3 @ (cubes + 3 * shift * squares + counts * shift**3)
    squares = shares**2 @ (squares + counts * shift**2)
    interval = _skewed_interval(mean, squares, cubes, 1 / (shares**2 @ counts[:, 0]))
    table = np.column_stack([*interval, shares @ sizes, shares @ zeros])
    return summary_table(table, names)


def size_ratio(size: Array, high: Array, low: Array, design: Design) -> tuple[float, float, float]:
    """Give the ratio of two sides' mean sizes, and its 95% interval on the log scale."""
    w = design.weights
    top, bottom = (np.average(size[side], weights=w[side]) for side in (high, low))
    if not bottom:
        return (np.inf, np.inf, np.inf) if top else (np.nan, np.nan, np.nan)
    units = [design.take(side).n_units() for side in (high, low)]
    if not top or min(units) < 2 - 1e-9:
        return float(top / bottom), np.nan, np.nan
    terms = np.zeros(len(size))
    for sign, side, mean, n in zip((1, -1), (high, low), (top, bottom), units, strict=True):
        deviations = w[side] * (size[side] / mean - 1) / w[side].sum()
        terms[side] = sign * deviations * np.sqrt(n / (n - 1))
    squares = np.square(design.per_unit(terms))
    # Where a few rows hold most of the spread, it is poorly known: Satterthwaite's degrees.
    degrees = 2 * squares.sum() ** 2 / np.square(squares).sum() if squares.any() else np.inf
    reach = np.exp(t_quantile(min(degrees, sum(units) - 2)) * np.sqrt(squares.sum()))
    return float(top / bottom), float(top / bottom / reach), float(top / bottom * reach)
