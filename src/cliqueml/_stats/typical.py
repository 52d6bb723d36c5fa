"""Which values of a row are unusual beside its other values, by a Gaussian copula of the reference."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from cliqueml._data.column import Column
from cliqueml._data.table import Table, evenly_spaced
from cliqueml._typing import Array

_FEWEST_ROWS = 30
_MOST_ROWS = 2000
_MOST_COLUMNS = 60
_SHARES = np.linspace(0, 1, 41)
_LEAST_SHARE = 0.02
_RIDGE = 0.01
#: A value is unusual beyond this many standard deviations, and beyond this share of the reference.
_DEVIATIONS = 3.0
_USUAL = 0.995


@dataclass(frozen=True)
class Typical:
    """Each column has `marks`: a number's quantiles, or a list of its common levels.

    They give a row's *terms*: a normal score for a number, and a flag for each level. Less their
    `means` and times `weights`, those give how far each lies from what the others predict.
    """

    marks: dict[int, Any]
    means: Array
    weights: Array
    limits: Array

    @classmethod
    def of_table(cls, table: Table, columns: Sequence[int]) -> Self | None:
        sample = table.take(evenly_spaced(table.n_rows, _MOST_ROWS))
        marks = {j: _marks(sample.column(j)) for j in columns[:_MOST_COLUMNS]}
        marks = {j: own for j, own in marks.items() if len(own)}
        if len(marks) < 2 or table.n_rows < _FEWEST_ROWS:
            return None
        terms = _terms(sample, marks)
        spread = np.maximum(terms.std(axis=0), 1e-3)
        means = terms.mean(axis=0)
        scores = (terms - means) / spread
        precision = np.linalg.inv(scores.T @ scores / len(scores) + _RIDGE * np.eye(len(means)))
        weights = precision / np.sqrt(precision.diagonal()) / spread[:, None]
        found = cls(marks, means, weights, np.empty(0))
        limits = np.quantile(found._surprises(sample), _USUAL, axis=0)
        return replace(found, limits=np.maximum(limits, _DEVIATIONS))

    def _surprises(self, table: Table) -> Array:
        return np.asarray(np.abs((_terms(table, self.marks) - self.means) @ self.weights))

    def unusual(self, table: Table) -> dict[int, Array]:
        """Mark, for each column that is covered, the rows in which it is unusual."""
        sizes = [len(own) if isinstance(own, list) else 1 for own in self.marks.values()]
        parts = np.split(self._surprises(table) > self.limits, np.cumsum(sizes)[:-1], axis=1)
        return {j: np.asarray(part.any(axis=1)) for j, part in zip(self.marks, parts, strict=True)}


def _marks(column: Column) -> Any:
    if column.kind == "level":
        shares = pd.Series(column.keys, dtype=object).value_counts(normalize=True)
        return shares.index[shares >= _LEAST_SHARE].tolist()
    known = column.floats()[np.isfinite(column.floats())]
    return np.quantile(known, _SHARES) if len(known) else known


def _terms(table: Table, marks: dict[int, Any]) -> Array:
    terms = []
    for j, own in marks.items():
        column = table.column(j)
        if isinstance(own, list):
            # In an array of its own, a tuple is one value.
            terms += [column.keys == np.fromiter([level], object) for level in own]
        elif column.missing.all():
            terms.append(np.zeros(table.n_rows))
        else:
            x = column.floats()
            ranks = (own.searchsorted(x) + own.searchsorted(x, "right")) / (2 * len(own))
            scores = special.ndtri(np.clip(ranks, _LEAST_SHARE, 1 - _LEAST_SHARE))
            terms.append(np.where(column.missing, 0, scores))
    return np.column_stack(terms).astype(np.float64)
