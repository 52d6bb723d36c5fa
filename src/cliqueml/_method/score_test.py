"""A score test: does the target depart from an additive model in a given direction?

It asks only that the direction be right, not its size. Pairs and regions both use it.
"""

from collections.abc import Callable, Iterable

import numpy as np
from scipy import special

from cliqueml._data.column import Column
from cliqueml._typing import Array

#: Models that were fitted on each other's rows share their chance patterns.
INFLATION = 2.0
#: How many leading features the additive model takes, and how many columns of each.
MOST_FEATURES = 20
MOST_COLUMNS = 10
_KNOTS = np.linspace(0, 1, 9)[1:-1]
_MOST_LEVELS = 20
_ROWS_PER_TERM = 4
_MOST_RIVALS = 20
_NEWTON_STEPS = 8
#: It keeps the fit finite where classes can be told apart perfectly.
_RIDGE = 0.1
#: From each additive scale with a link, to the target's mean.
_MEANS: dict[str, Callable[[Array], Array]] = {
    "log": np.exp,
    "log-odds": special.expit,
    "softmax score": lambda scores: special.softmax(scores, axis=1),
}


def strata_of(column: Column) -> Array:
    """Number the rows by like values of a column."""
    codes = column.codes()
    counts = np.bincount(codes)
    n_strata = int(np.clip(len(codes) // 16, 2, 60))
    if column.kind == "level" or len(counts) <= n_strata:
        return codes
    bins = ((np.cumsum(counts) - counts / 2) * n_strata // len(codes)).astype(np.intp)
    return np.where(column.missing, n_strata, bins[codes])


def centred_within(values: Array, strata: Array, w: Array) -> Array:
    means = np.bincount(strata, values * w) / np.maximum(np.bincount(strata, w), 1e-300)
    return np.asarray(values - means[strata])


def additive_basis(known: list[Array], columns: Iterable[Column]) -> Array:
    """Give ``(rows, terms)``, uncorrelated and of size one. The first columns have first claim.

    Splines miss steps. So the `known` terms, each ``(rows,)``, should hold the model's own curves.
    """
    n_rows = len(known[0])
    blocks = [np.ones((n_rows, 1))]
    blocks += [(one[:, None] - one.mean()) / (one.std() or 1) for one in known]
    for column in columns:
        block = _splines(column)
        if sum(one.shape[1] for one in blocks) + block.shape[1] <= n_rows / _ROWS_PER_TERM:
            blocks.append(block)
    design = np.hstack(blocks)
    sizes, axes = np.linalg.eigh(design.T @ design / n_rows)
    kept = sizes > 1e-11 * sizes[-1]
    return np.asarray(design @ (axes[:, kept] / np.sqrt(sizes[kept])))


def _splines(column: Column) -> Array:
    """Give ``(rows, terms)``: linear splines of the ranks and the value itself, or flags of levels."""
    codes = column.codes()
    counts = np.bincount(codes)
    if column.kind == "level" or len(counts) <= len(_KNOTS) + 2:
        commonest = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
        return np.asarray(codes[:, None] == commonest, dtype=np.float64)
    ranks = ((np.cumsum(counts) - counts / 2) / len(codes))[codes]
    values = np.nan_to_num(column.floats(), posinf=0, neginf=0)
    values = (values - values.mean()) / (values.std() or 1)
    hinges = np.maximum(ranks[:, None] - np.append(0, _KNOTS), 0)
    gaps = [column.missing] if column.missing.any() else []
    return np.column_stack([hinges, values, values**2, *gaps])


def beyond_additive(
    directions: Array, truth: Array, basis: Array, weights: Array, scale: str
) -> tuple[Array, Array]:
    """Give what the basis and the other directions leave of each direction, and of the truth.

    `directions`, strongest first, and both results are ``(rows, directions, scores)``, and `truth`
    is ``(rows, scores)``. If the truth adds up on `scale`, the results' product has a mean of zero.
    """
    weights = weights / (weights.mean() or 1)
    residuals, variances = _additive_fit(truth, basis, weights, scale)
    n_directions = directions.shape[1]
    left, errors = np.empty((2, *directions.shape))
    for s, variance in enumerate(variances.T):
        w = weights * variance
        both = np.column_stack([directions[:, :, s], residuals[:, s] / variance])
        both -= _fitted(both, basis, w, 1e-9 * w.sum() + 1e-300)
        moments = (both.T * w) @ both[:, :_MOST_RIVALS]
        slopes = np.zeros((2, moments.shape[1], n_directions))
        for k in range(n_directions):
            rivals = [j for j in range(min(n_directions, _MOST_RIVALS)) if j != k]
            between = moments[:, rivals]
            slopes[:, rivals, k] = np.linalg.lstsq(between[rivals], between[[k, -1]].T)[0].T
        left[:, :, s] = both[:, :-1] - both[:, :_MOST_RIVALS] @ slopes[0]
        errors[:, :, s] = (both[:, -1:] - both[:, :_MOST_RIVALS] @ slopes[1]) * variance[:, None]
    return left, errors


def _fitted(values: Array, basis: Array, w: Array, ridge: float) -> Array:
    weighted = basis.T * w
    moments = weighted @ basis + ridge * np.eye(basis.shape[1])
    return np.asarray(basis @ np.linalg.solve(moments, weighted @ values))


def _additive_fit(truth: Array, basis: Array, weights: Array, scale: str) -> tuple[Array, Array]:
    """Give the residuals and variances ``(rows, scores)`` of a generalised linear model."""
    if scale not in _MEANS:
        return truth - truth.mean(axis=0), np.ones(truth.shape)
    scores = np.zeros(truth.shape)
    if scale == "log":
        truth = truth / np.maximum(truth.mean(axis=0), 1e-300)
        scores = np.log((truth + 1) / 2)

    def errors() -> tuple[Array, Array]:
        means = _MEANS[scale](scores)
        return truth - means, np.maximum(means if scale == "log" else means * (1 - means), 1e-6)

    for s in list(range(truth.shape[1])) * _NEWTON_STEPS:
        residual, variance = (one[:, s] for one in errors())
        working = scores[:, s] + residual / variance
        scores[:, s] = np.clip(_fitted(working, basis, weights * variance, _RIDGE), -30, 30)
    return errors()
