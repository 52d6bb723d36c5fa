"""A score test: does the target depart from an additive model in a given direction?

It asks only that the direction be right, not its size. Pairs and regions both use it.

A pair's direction is its effect, `D`. A classifier's `D` is often too rough for that. So with one
output or two classes, the product of the two features' centred ranks is tried too, with the sign
that `D` gives it.

1. The additive model has splines of the 20 leading features, of the members of the 20 strongest
   pairs, and of any offset, with at most one term for every four rows. It also has the mean effects
   of the ten leaders at like values, since splines miss steps. It is fitted on the scale of the
   pairs, with the rows' weights: by least squares, or as a Poisson, logistic or softmax model.
2. That model is taken out of both the direction and the target. So are the pairs that test
   stronger, if their z is over 2.5.
3. The product of what is left, summed over the outputs, must have a mean above zero. The variance
   is doubled for `D`, and multiplied by 1.5 for the ranks. The better direction counts, and its
   p-value is tripled for the choice. Each of the `groups` counts as one draw. A subset averages its
   own rows, in the direction chosen on all rows.
4. The Benjamini–Hochberg correction covers every pair of features, not only those kept. A pair of
   the features ranked `i` and `j` has a weight in proportion to `1 / (i j)`; pairs that you list
   weigh the same. Beyond the 200 strongest, a pair gets p = 1.
5. If each feature of a pair is that of a stronger pair, or correlates with it by 0.7, it becomes
   one of that pair's `alternatives`.

Some scores are no model of the target's mean: survival, quantiles, margins, an offset on another
scale than the pairs', and a fold that lacks a class. There, taking out what the additive model and
the other pairs leave of `D` must raise the loss, and all pairs weigh the same. That test is more
timid. `settings["pair_test"]` is `"score"` or `"loss"`; a file from 1.1.0 has the second.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from cliqueml._data.column import Column
from cliqueml._typing import Array

#: Models that were fitted on each other's rows share their chance patterns.
INFLATION = 2.0
#: A product of ranks is not learnt, but the additive fit leaves residuals that are too small.
PRODUCT_INFLATION = 1.5
#: A pair has three chances: the model's direction, and either sign of the product.
CHANCES = 3
#: From this z on, a pair is taken out of the weaker ones.
_RIVAL = 2.5
#: How many leading features the additive model takes, and how many columns of each.
MOST_FEATURES = 20
MOST_COLUMNS = 10
_KNOTS = np.linspace(0, 1, 9)[1:-1]
_MOST_LEVELS = 20
_ROWS_PER_TERM = 4
MOST_RIVALS = 20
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


def ranks(codes: Array) -> Array:
    counts = np.bincount(codes)
    return np.asarray((np.cumsum(counts) - counts / 2)[codes] / len(codes))


def _splines(column: Column) -> Array:
    """Give ``(rows, terms)``: linear splines of the ranks and the value itself, or flags of levels."""
    codes = column.codes()
    counts = np.bincount(codes)
    if column.kind == "level" or len(counts) <= len(_KNOTS) + 2:
        commonest = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
        return np.asarray(codes[:, None] == commonest, dtype=np.float64)
    values = np.nan_to_num(column.floats(), posinf=0, neginf=0)
    values = (values - values.mean()) / (values.std() or 1)
    hinges = np.maximum(ranks(codes)[:, None] - np.append(0, _KNOTS), 0)
    gaps = [column.missing] if column.missing.any() else []
    return np.column_stack([hinges, values, values**2, *gaps])


@dataclass(frozen=True)
class Remainder:
    """What a fit leaves of the `directions` and of the truth, as ``(rows, directions, scores)``.

    The `residuals` are on the additive scale. They and the `variances` may serve all directions.
    """

    directions: Array
    residuals: Array
    variances: Array
    weights: Array

    def terms(self) -> Array:
        """Give ``(rows, directions)``, with a mean of zero if the truth adds up."""
        return np.asarray((self.directions * self.residuals * self.variances).sum(axis=2))

    def z(self) -> Array:
        terms = self.terms()
        spread = np.sqrt(self.weights**2 @ (terms - self.weights @ terms / len(terms)) ** 2)
        return np.asarray(self.weights @ terms / np.maximum(spread, 1e-300))

    def without(self, rivals: list[list[int]]) -> "Remainder":
        """Take its own list of rival directions out of each direction, and out of the truth."""
        used = sorted({j for listed in rivals for j in listed})
        left, residuals = np.empty((2, *self.directions.shape))
        for s in range(left.shape[2]):
            both = np.column_stack([self.directions[:, :, s], self.residuals[:, 0, s]])
            moments = (both.T * self.weights * self.variances[:, 0, s]) @ both[:, used]
            slopes = np.zeros((2, len(used), len(rivals)))
            for k, listed in enumerate(rivals):
                at = np.searchsorted(used, listed)
                between = moments[:, at]
                slopes[:, at, k] = np.linalg.lstsq(between[listed], between[[k, -1]].T)[0].T
            left[:, :, s] = both[:, :-1] - both[:, used] @ slopes[0]
            residuals[:, :, s] = both[:, -1:] - both[:, used] @ slopes[1]
        return replace(self, directions=left, residuals=residuals)


def beyond_additive(
    directions: Array, truth: Array, basis: Array, weights: Array, scale: str
) -> Remainder:
    """Take the basis out of `directions` and `truth` ``(rows, scores)``, on the additive `scale`."""
    weights = weights / (weights.mean() or 1)
    residuals, variances = _additive_fit(truth, basis, weights, scale)
    both = np.concatenate([directions, (residuals / variances)[:, None]], axis=1)
    for s, w in enumerate(weights * variances.T):
        both[:, :, s] -= _fitted(both[:, :, s], basis, w, 1e-9 * w.sum() + 1e-300)
    return Remainder(both[:, :-1], both[:, -1:], variances[:, None], weights)


def pair_terms(left: Remainder, n_pairs: int) -> tuple[Array, Array, Array]:
    """Give the terms ``(rows, pairs)``, inflation and z of each pair's better direction.

    The model's directions come first. Products may follow, and count if the model has their sign.
    """
    columns = np.arange(left.directions.shape[1]).reshape(-1, n_pairs)
    inflation = np.array([INFLATION, PRODUCT_INFLATION])[: len(columns), None]
    weighted = left.directions[:, :n_pairs] * left.variances * left.weights[:, None, None]
    signs = np.sign(np.einsum("rps,rkps->kp", weighted, left.directions[:, columns]))
    alone = (signs * left.z()[columns] / np.sqrt(inflation)).max(axis=0)
    strong = [k for k in np.argsort(-alone, kind="stable")[:MOST_RIVALS] if alone[k] > _RIVAL]
    stronger = [strong[: strong.index(k)] if k in strong else strong for k in range(n_pairs)]
    left = left.without([columns[:, listed].ravel().tolist() for listed in stronger] * len(columns))
    z = signs * left.z()[columns] / np.sqrt(inflation)
    best = (z.argmax(axis=0), np.arange(n_pairs))
    return signs[best] * left.terms()[:, columns[best]], inflation[best[0], 0], z[best]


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
