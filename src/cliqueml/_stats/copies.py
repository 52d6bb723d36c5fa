"""Find rows that were stored more than once: those that agree in every column, beyond chance.

Rows are *copies* if, for every feature and for the target, rows that agree in all other features
have four times the odds of chance to agree in that one too. A row that recurs ten times as often as
the usual repeated row is a common kind of row, and no copy. If the counts of 20 or more distinct
rows have a common factor, the table was stored that many times.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from cliqueml._data.table import Table
from cliqueml._typing import Array

#: Copies matter from this share of the rows on, and from this many distinct rows that have one.
LEAST_SHARE = 0.05
_FEWEST_COPIED = 5
#: The counts of this many distinct rows hardly ever have a common factor by chance.
_FEWEST_KINDS = 20
#: A row that recurs this many times as often as is usual for a repeated row is a common kind of
#: row, such as a customer who bought nothing.
_COMMON = 10
#: How many times better than chance the odds of agreeing must be, in every column.
_LEAST_ODDS_RATIO = 4


def find_copies(table: Table, target: Array) -> Array | None:
    """Number the rows so that only copies share a number, or give None if there are hardly any."""
    n = table.n_rows
    ids = np.zeros(n, np.intp)
    columns = []
    for codes in _codes(table, target):
        ids = pd.factorize(ids * (codes.max() + 1) + codes)[0]
        if n - np.count_nonzero(np.bincount(ids) == 1) < max(LEAST_SHARE * n, 2 * _FEWEST_COPIED):
            return None
        columns.append(codes.astype(np.min_scalar_type(codes.max())))
    sizes = np.bincount(ids)
    if (times := np.gcd.reduce(sizes)) > 1 and len(sizes) >= _FEWEST_KINDS:
        # The whole table was stored several times. Its rows that are equal by chance stay apart.
        return np.asarray(pd.factorize(np.argsort(np.argsort(ids, kind="stable")) // times)[0])
    is_copied = (sizes > 1) & (sizes <= _COMMON * np.median(sizes[sizes > 1]))
    if is_copied.sum() < _FEWEST_COPIED or is_copied[ids].mean() < LEAST_SHARE:
        return None
    n_targets = len(columns) - len(table.names)
    if not _agree_beyond_chance(columns[n_targets:], columns[:n_targets]):
        return None
    return pd.factorize(np.where(is_copied[ids], ids, n + np.arange(n)))[0]


def _codes(table: Table, target: Array) -> Iterator[Array]:
    """Number the distinct values of each column. The target comes first, as it often settles it."""
    for values in target.reshape(table.n_rows, -1).T:
        yield pd.factorize(values)[0]
    for j in range(len(table.names)):
        column = table.column(j)
        yield np.where(column.missing, 0, pd.factorize(column.keys)[0] + 1)


def _agree_beyond_chance(features: list[Array], targets: list[Array]) -> bool:
    """Say whether rows that agree in all other features also agree in the last, and in the target.

    In a table of a few yes/no columns, many rows are equal by chance. But then about as many differ
    in just one column, which copies never do.
    """
    n = len(features[0])
    rng = np.random.default_rng(0)

    def hashed(codes: Array) -> Array:
        return rng.integers(2**64, size=int(codes.max()) + 1, dtype=np.uint64)[codes]

    def n_others(hashes: Array) -> Array:
        ids = pd.factorize(hashes)[0]
        return np.asarray(np.bincount(ids)[ids] - 1)

    parts = [hashed(codes) for codes in features]
    of_features = np.sum(parts, axis=0)
    of_target = np.sum([hashed(codes) for codes in targets], axis=0)
    equal_by_chance = np.ones(n)
    for k, part in enumerate([*parts, of_target]):
        whole = of_features if k < len(parts) else of_features + of_target
        n_equal = n_others(whole)
        n_alike = n_others(whole - part)
        chance = n_others(part) / (n - 1)
        equal_by_chance *= chance
        observed = np.mean(n_equal[n_alike > 0] / n_alike[n_alike > 0])
        expected = chance[n_alike > 0].mean()
        if observed * (1 - expected) < _LEAST_ODDS_RATIO * expected * (1 - observed):
            return False
    # A column that the others determine always agrees, so the rows must also be rare as a whole.
    return bool(np.mean((n_equal > 0) & (n * equal_by_chance < 1)) >= LEAST_SHARE)
