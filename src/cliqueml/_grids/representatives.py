"""Choose the real rows that stand for a categorical feature or a feature group."""

from collections.abc import Sequence

import numpy as np

from cliqueml._data.column import Column
from cliqueml._data.table import evenly_spaced
from cliqueml._typing import Array

#: Levels have no order, so none can stand for another. A category keeps this many for each point.
LEVELS_PER_POINT = 10
#: A group gets the points that its columns would have had one by one, up to this many columns.
_MOST_GRIDS = 4
#: The distinct rows among which a group's are chosen, and the cells of their traits.
_MOST_CANDIDATES = 4000
_MOST_TRAIT_CELLS = 2_000_000
_STEPS = (1 - np.cos(np.linspace(0, np.pi, 33)[1:-1])) / 2
_MOST_FLAGGED_LEVELS = 24
_MOST_AXES = 4
#: How much more a column's mean counts than its other traits.
_MEAN_FACTOR = 10


def distinct_rows(columns: Sequence[Column]) -> tuple[Array, Array, Array]:
    """Give the first row of each distinct value, each row's value number, and the counts."""
    codes = columns[0].codes()
    for column in columns[1:]:
        more = column.codes()
        codes = np.unique(codes * (more.max() + 1) + more, return_inverse=True)[1]
    first = np.empty(codes.max() + 1, dtype=np.intp)
    first[codes[::-1]] = np.arange(len(codes))[::-1]
    return first, codes, np.bincount(codes)


def spread_rows(columns: Sequence[Column], n_grid: int) -> tuple[Array, Array]:
    """Give rows and weights: every distinct value if they are few, else evenly spaced picks.

    Levels are lined up by frequency, and a group's rows along its first principal component.
    A single column's missing value keeps its own share.
    """
    rows, codes, counts = distinct_rows(columns)
    n = len(codes)
    gap = len(columns) == 1 and bool(columns[0].missing.any())
    n_values = len(rows) - gap
    if n_values <= n_grid:
        return rows, counts / n
    if len(columns) == 1:
        order = np.argsort(-counts[:n_values], kind="stable")
    else:
        order = np.lexsort((rows, _main_axis(columns)[rows]))
    ends = np.cumsum(counts[order])
    ranks = np.around(np.linspace(0, 1, n_grid) * (ends[-1] - 1))
    picked, times = np.unique(order[np.searchsorted(ends, ranks, side="right")], return_counts=True)
    weights = times / n_grid * (ends[-1] / n)
    if gap:
        return np.append(rows[picked], rows[-1]), np.append(weights, counts[-1] / n)
    return rows[picked], weights


def weighted_rows(columns: Sequence[Column], n_grid: int) -> tuple[Array, Array]:
    """Give rows, and weights by which they stand for all rows: every distinct value if they are few."""
    rows, _, counts = distinct_rows(columns)
    shares = counts / counts.sum()
    most = n_grid * (LEVELS_PER_POINT if len(columns) == 1 else min(len(columns), _MOST_GRIDS))
    if len(rows) <= most:
        return rows, shares
    if len(columns) == 1:
        chosen, weights = _common_and_sampled(shares, most, bool(columns[0].missing.any()))
    else:
        chosen, weights = _matching_rows(columns, rows, counts, most)
    return rows[chosen], weights


def _common_and_sampled(shares: Array, most: int, has_missing: bool) -> tuple[Array, Array]:
    """Keep the commonest levels and missing as they are. An even sample stands for the rest."""
    priority = shares.copy()
    priority[-1] += has_missing
    order = np.argsort(-priority, kind="stable")
    n_picks = most // 2
    common, rare = np.split(order, [most - n_picks])
    ends = np.cumsum(shares[rare])
    picks = rare[ends.searchsorted((np.arange(n_picks) + 0.5) / n_picks * ends[-1])]
    weights = np.bincount(picks, minlength=len(shares)) * ends[-1] / n_picks
    weights[common] = shares[common]
    return np.flatnonzero(weights), weights[weights > 0]


def _matching_rows(
    columns: Sequence[Column], rows: Array, counts: Array, most: int
) -> tuple[Array, Array]:
    """Choose among a group's distinct `rows` so that their weighted traits match those of all rows.

    This is orthogonal matching pursuit: add the row that best mends what is still off, and then
    refit all the weights by non-negative least squares.
    """
    from scipy.optimize import nnls

    order = np.argsort(rows)  # Unlike the values' order, this does not depend on the columns'.
    n_candidates = min(_MOST_CANDIDATES, _MOST_TRAIT_CELLS // (len(_STEPS) * len(columns)))
    picks = evenly_spaced(int(counts.sum()), max(n_candidates, most))
    places, times = np.unique(
        counts[order].cumsum().searchsorted(picks, "right"), return_counts=True
    )
    candidates = order[places]
    traits = _traits(columns, rows[candidates], times / times.sum())
    # A large constant trait makes the weights sum to one.
    traits = np.column_stack(
        [traits, np.full(len(traits), np.sqrt(np.square(traits).sum(1).mean()))]
    )
    target = np.append(np.zeros(traits.shape[1] - 1), traits[0, -1])
    lengths = np.linalg.norm(traits, axis=1)
    chosen: Array = np.empty(0, np.intp)
    weights = np.empty(0)
    for _ in range(2 * most):
        gains = np.round(traits @ (target - weights @ traits[chosen]) / lengths, 9)
        if len(chosen) == most or gains.max() <= 0:
            break
        chosen = np.append(chosen, gains.argmax())
        weights = nnls(traits[chosen].T, target)[0]
        chosen, weights = chosen[weights > 0], weights[weights > 0]
    ascending = np.argsort(candidates[chosen])
    return candidates[chosen[ascending]], weights[ascending] / weights.sum()


def _traits(columns: Sequence[Column], rows: Array, shares: Array) -> Array:
    """Give ``(rows, traits)`` less their means: what a model may make of a group's columns.

    They are each number, its square, and whether it is above each of some quantiles; a flag for
    each common level; and the products of the principal components of the ranks.
    """
    traits = []
    ranks = []
    for column in columns:
        codes = column.take(rows).codes()
        of_codes = np.bincount(codes, shares)
        if column.kind == "level":
            commonest = np.argsort(-of_codes, kind="stable")[:_MOST_FLAGGED_LEVELS]
            flags = codes[:, None] == commonest
            traits += list(2.0 * (flags - shares @ flags).T)
            continue
        rank = (np.cumsum(of_codes) - of_codes / 2)[codes]
        ranks.append((rank - 0.5) * 12**0.5)
        flags = np.column_stack([rank[:, None] > _STEPS, column.missing[rows]])
        traits += list((flags - shares @ flags).T)
        numbers = np.clip(column.floats(), -1e70, 1e70)
        known = numbers[~column.missing]
        if len(known) and (spread := known.std()):
            scores = np.nan_to_num((numbers - known.mean()) / spread)
            traits += [
                _MEAN_FACTOR * scores[rows],
                np.square(scores[rows]) - np.square(scores).mean(),
            ]
    if ranks:
        matrix = np.column_stack(ranks)
        components = matrix @ np.linalg.svd(matrix, full_matrices=False)[2][:_MOST_AXES].T
        first, second = np.triu_indices(components.shape[1])
        products = components[:, first] * components[:, second] / len(ranks) ** 0.5
        traits += list((products - shares @ products).T)
    return np.column_stack(traits)


def _main_axis(columns: Sequence[Column]) -> Array:
    """Score rows on the first principal component of the ranks, whatever the column order."""
    ranks = []
    for column in columns:
        codes = column.codes()
        counts = np.bincount(codes)
        rank = (np.cumsum(counts) - counts / 2)[codes] - len(codes) / 2
        ranks.append(rank / (rank.std() or 1.0))
    matrix = np.column_stack(sorted(ranks, key=lambda rank: rank.tobytes()))
    axis = np.linalg.eigh(matrix.T @ matrix)[1][:, -1]
    axis *= np.sign(axis[np.argmax(np.abs(axis) > 1e-6)])
    return np.asarray(np.round(matrix @ axis, 9))
