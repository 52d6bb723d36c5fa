"""How strongly two columns of any kind go together, from 0 to 1, and groups of columns that do."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cliqueml._data.column import Column
from cliqueml._data.features import Feature
from cliqueml._data.table import Table, evenly_spaced
from cliqueml._typing import Array

CORRELATED = 0.9
MOST_ROWS = 5000
_NAMED = 3


def associations(columns: Sequence[Column]) -> Array:
    """Give ``(columns, columns)``, on the rows where both numbers are present.

    Two numbers have Spearman's correlation, a number and a level the correlation ratio of the
    ranks, and two levels Cramér's V. The last two are corrected for their number of levels.
    """
    found = np.zeros((len(columns), len(columns)))
    numbers = [j for j, column in enumerate(columns) if column.kind != "level"]
    levels = {j: column.codes() for j, column in enumerate(columns) if column.kind == "level"}
    ranks = pd.DataFrame({j: columns[j].floats() for j in numbers}).rank()
    if numbers:
        with np.errstate(all="ignore"):
            has_gaps = ranks.isna().any(axis=None)
            spearman = ranks.corr(min_periods=10) if has_gaps else np.corrcoef(ranks.T)
        found[np.ix_(numbers, numbers)] = np.abs(np.nan_to_num(spearman))
    for j, codes in levels.items():
        if numbers:
            found[j, numbers] = found[numbers, j] = _correlation_ratio(ranks, codes)
        for k in [k for k in levels if k < j]:
            found[j, k] = found[k, j] = _cramer(codes, levels[k])
    np.fill_diagonal(found, 1)
    return np.minimum(found, 1)


def _correlation_ratio(ranks: pd.DataFrame, codes: Array) -> Array:
    by_level = ranks.groupby(codes)
    freedom = ranks.count() - (by_level.count() > 0).sum()
    within = ((ranks - by_level.transform("mean")) ** 2).sum() / freedom.where(freedom >= 10)
    return np.asarray(np.sqrt((1 - within / ranks.var()).fillna(0).clip(lower=0)))


def _cramer(a: Array, b: Array) -> float:
    """Use Bergsma's (2013) correction. Columns with a level for nearly every row say nothing."""
    n = len(a)
    cells, counts = np.unique(a * (b.max() + 1) + b, return_counts=True)
    expected = np.bincount(a)[cells // (b.max() + 1)] * np.bincount(b)[cells % (b.max() + 1)]
    excess = (counts**2 / expected).sum() - 1 - a.max() * b.max() / max(n - 1, 1)
    room = min(k - k * k / max(n - 1, 1) for k in (a.max(), b.max()))
    is_informative = room > 0 and max(a.max(), b.max()) < n / 2
    return float(np.sqrt(max(excess, 0) / room)) if is_informative else 0.0


def correlated_groups(table: Table, features: list[Feature]) -> list[Feature]:
    """Join single columns into groups in which every two go together. A group stands at its first."""
    from scipy.cluster import hierarchy  # Slow to import, and seldom needed.
    from scipy.spatial.distance import squareform

    singles = [feature for feature in features if len(feature.columns) == 1]
    if len(singles) < 2:
        return features
    sample = table.take(evenly_spaced(table.n_rows, MOST_ROWS))
    distances = 1 - associations([sample.column(feature.columns[0]) for feature in singles])
    tree = hierarchy.linkage(squareform(distances, checks=False), "complete")
    clusters = hierarchy.fcluster(tree, 1 - CORRELATED + 1e-12, "distance")
    cluster_of = dict(zip(singles, clusters, strict=True))
    members: dict[object, list[Feature]] = {}
    for feature in features:
        members.setdefault(cluster_of.get(feature, feature), []).append(feature)
    return [group[0] if len(group) == 1 else _joined(group) for group in members.values()]


def _joined(group: list[Feature]) -> Feature:
    names = [str(feature.name) for feature in group]
    if len(names) > _NAMED:
        names = [*names[: _NAMED - 1], f"{len(names) - _NAMED + 1} more"]
    return Feature(" + ".join(names), tuple(feature.columns[0] for feature in group))
