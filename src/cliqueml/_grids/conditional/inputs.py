"""The columns that predict a feature, as numbers on two scales: raw, and normal scores."""

import numpy as np
import pandas as pd
from scipy import special

from cliqueml._data.column import Column
from cliqueml._data.frames import hashed
from cliqueml._data.table import Table
from cliqueml._typing import Array

RAW, SCORES = 0, 1
_MOST_LEVELS = 25


def finite_floats(column: Column) -> Array:
    """Give a column's numbers, with infinities at its extremes and NaN for missing values."""
    values = column.floats()
    finite = values[np.isfinite(values)]
    return np.clip(values, finite.min(), finite.max()) if len(finite) else values * np.nan


def normal_scores(counts: Array) -> Array:
    """Give the score of each distinct value, from their counts in ascending order."""
    return np.asarray(special.ndtri((np.cumsum(counts) - counts / 2) / counts.sum()))


class _Coding:
    """One column: its distinct `numbers` with their `scores`, or its commonest `levels`."""

    def __init__(self, column: Column) -> None:
        self.has_gaps = bool(column.missing.any())
        self.numbers: Array = np.empty(0)
        self.scores: Array = np.empty(0)
        self.levels: pd.Index = pd.Index([])
        if column.kind == "level":
            counts = pd.Series(column.keys[~column.missing], dtype=object).value_counts()
            self.levels = counts.index[:_MOST_LEVELS]
        else:
            values = finite_floats(column)
            self.numbers, times = np.unique(values[~np.isnan(values)], return_counts=True)
            self.scores = normal_scores(times)

    def apply(self, column: Column) -> Array:
        """Give ``(scales, rows, inputs)``. A missing value counts as the median, and has a flag."""
        flags = [column.missing] * self.has_gaps
        if len(self.levels):
            codes = hashed(self.levels).get_indexer(pd.Index(column.keys, dtype=object))
            flags += [codes == k for k in range(len(self.levels))]
        out = np.empty((2, len(column.missing), bool(len(self.numbers)) + len(flags)))
        out[:, :, out.shape[2] - len(flags) :] = np.reshape(flags, (len(flags), out.shape[1])).T
        if len(self.numbers):
            values = np.full(out.shape[1], np.nan) if column.missing.all() else column.floats()
            values = np.where(np.isnan(values), np.interp(0, self.scores, self.numbers), values)
            out[RAW, :, 0] = np.clip(values, self.numbers[0], self.numbers[-1])
            out[SCORES, :, 0] = np.interp(values, self.numbers, self.scores)
        return out


class Encoder:
    """Learns its codings from some rows. `owner` is the table's column behind each input."""

    def __init__(self, table: Table) -> None:
        self.codings = [_Coding(table.column(j)) for j in range(len(table.names))]
        blocks = self._blocks(table)
        inputs = np.concatenate(blocks, axis=2)
        self.varies = np.ptp(inputs[RAW], axis=0) > 0
        self.owner = np.repeat(np.arange(len(blocks)), [b.shape[2] for b in blocks])[self.varies]
        self.mean = inputs[:, :, self.varies].mean(axis=1, keepdims=True)
        self.spread = inputs[:, :, self.varies].std(axis=1, keepdims=True)

    def _blocks(self, table: Table) -> list[Array]:
        return [coding.apply(table.column(j)) for j, coding in enumerate(self.codings)]

    def __call__(self, table: Table) -> Array:
        """Give standardised inputs, as ``(scales, rows, inputs)``."""
        inputs = np.concatenate(self._blocks(table), axis=2)[:, :, self.varies]
        return np.asarray((inputs - self.mean) / self.spread)

    def zero(self, scale: int) -> Array:
        """Give the place of each input's own zero, about which it is squared or divided."""
        return np.asarray(-self.mean[scale, 0] / self.spread[scale, 0])
