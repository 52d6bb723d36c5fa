"""The conditional distribution of a number, of a level, or of a group of columns.

Each turns new rows' other columns into ``(rows, parameters)`` with `parameters`. `slots` turns those
into ``(rows, M)`` slots of the feature's observed values, at given shares of each row's distribution.
`own` holds the parameters of the rows that it was fitted on, none from the row itself, and
`predictability` is the share of the feature's variation that the other columns explain.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors

from cliqueml._grids.conditional.inputs import RAW, SCORES, normal_scores
from cliqueml._grids.conditional.regression import (
    MANY_LEVELS,
    N_FOLDS,
    Problem,
    Ridge,
    extended,
    fit_ridge,
    linear_candidates,
    pattern_in,
)
from cliqueml._grids.conditional.terms import Terms
from cliqueml._typing import Array

_JUDGED_SHARES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
_JUDGED_ROWS = 2000
_ROWS_PER_POOL = 120
_MOST_POOLS = 10

#: scikit-learn 1.10 deprecates C for alpha, its inverse.
_WEAK_PENALTY = {"alpha": 0.01} if hasattr(LogisticRegression(), "alpha") else {"C": 100}


def _best_line(problem: Problem, scale: int, targets: Array) -> Ridge:
    lines = linear_candidates(problem, scale, targets)
    return min(lines, key=lambda one: np.square(targets - one.held_out).mean())


class Levels:
    """Logistic regression on the ridge's score for each level. The parameters are probabilities."""

    def __init__(self, problem: Problem, slots: Array) -> None:
        self.levels, codes, counts = np.unique(slots, return_inverse=True, return_counts=True)
        self.shares = counts / len(codes)
        truth = np.eye(len(counts))[codes]
        self.ridge: Ridge | None = None
        self.own: Array = np.broadcast_to(self.shares, truth.shape)
        if np.sort(counts)[:-1].sum() >= 2 * N_FOLDS:
            self._choose(problem, codes, truth[:, 1:] if len(counts) == 2 else truth)
        residuals = truth - self.own
        unexplained = np.square(residuals).sum() / max(np.square(truth - self.shares).sum(), 1e-12)
        self.predictability = float(1 - unexplained) if len(counts) > 1 else 0.0

    def _choose(self, problem: Problem, codes: Array, targets: Array) -> None:
        def error(ridge: Ridge) -> float:
            return float(np.square(targets - ridge.held_out).mean())

        lines = [_best_line(problem, scale, targets) for scale in (RAW, SCORES)]
        searched = lines if targets.shape[1] < MANY_LEVELS else [min(lines, key=error)]
        ridge = min((extended(problem, line, targets) for line in searched), key=error)
        if not ridge.terms.linear:
            return
        models, chances = self._cross_fit(ridge.held_out, codes)
        loss = -np.log(np.maximum(chances[np.arange(len(codes)), codes], 1e-3)).mean()
        if loss < -np.log(self.shares[codes]).mean() - 1 / len(codes):
            self.ridge, self.models, self.own = ridge, models, chances

    def _cross_fit(self, scores: Array, codes: Array) -> tuple[list[Any], Array]:
        fold = np.empty(len(codes), np.intp)
        fold[np.argsort(codes, kind="stable")] = np.arange(len(codes)) % N_FOLDS
        chances = np.empty((len(codes), len(self.levels)))
        models = []
        for k in range(N_FOLDS):
            model = LogisticRegression(max_iter=300, tol=1e-3, **_WEAK_PENALTY)
            models.append(model.fit(scores[fold != k], codes[fold != k]))
            chances[fold == k] = self._chances(model, scores[fold == k])
        return models, chances

    def _chances(self, model: Any, scores: Array) -> Array:
        chances = np.zeros((len(scores), len(self.levels)))
        chances[:, model.classes_] = model.predict_proba(scores)
        return chances

    def parameters(self, inputs: Array) -> Array:
        if self.ridge is None:
            return np.tile(self.shares, (inputs.shape[1], 1))
        scores = self.ridge.predict(inputs)
        return np.asarray(np.mean([self._chances(model, scores) for model in self.models], axis=0))

    def slots(self, parameters: Array, shares: Array) -> Array:
        codes = np.zeros(shares.shape, np.intp)
        for bound in np.cumsum(parameters, axis=1).T[:-1]:
            codes += shares > bound[:, None]
        return np.asarray(self.levels[codes])


class Numbers:
    """A location, plus the residuals of rows with a like location or spread.

    The parameters are the location, the number of that pool of residuals, and the chance of a
    missing value. `gaps` models that chance; pickled explainers hold it under this name.
    """

    def __init__(self, problem: Problem, slots: Array, values: Array, counts: Array) -> None:
        """`values` and `counts` are those of the slots that are not missing, in ascending order."""
        is_missing = slots >= len(values)
        self.gaps = Levels(problem, is_missing.astype(np.intp)) if is_missing.any() else None
        present = replace(problem, rows=problem.rows[~is_missing])
        slots = slots[~is_missing]
        raw = (values - values[slots].mean()) / (values[slots].std() or 1)
        self.scales = np.array([raw, normal_scores(counts)])
        self.ridge = self._choose(present, slots)
        target = self.scales[self.ridge.basis.scale, slots]
        location = self.ridge.held_out[:, 0]
        spread = self._fit_spread(present, target - location)
        self.trees = None
        if self.ridge.terms.is_curved or spread.terms.linear:
            self.trees = pattern_in(present, target - location, [self.ridge.terms, spread.terms])
        location = location if self.trees is None else location + self.trees.held_out
        self.spread = spread if spread.terms.linear else None
        index = location if self.spread is None else spread.held_out[:, 0]
        pool = self._pool(index, target - location)
        self.own = self.parameters(problem.inputs) if self.gaps else np.zeros((len(slots), 3))
        self.own[~is_missing, :2] = np.column_stack([location, pool])
        if self.gaps:
            self.own[:, 2] = self.gaps.own[:, 1]
        scores = self.scales[SCORES]
        error = scores[slots] - scores[self._nearest(location, self.ridge.basis.scale)]
        self.predictability = float(1 - np.square(error).mean() / (scores[slots].var() or np.inf))

    def _choose(self, problem: Problem, slots: Array) -> Ridge:
        def cost(ridge: Ridge) -> float:
            return self._pinball(ridge, slots[:_JUDGED_ROWS])

        best = []
        for scale, values in enumerate(self.scales):
            targets = values[slots, None]
            lines = sorted(linear_candidates(problem, scale, targets), key=cost)
            best += [lines[0], curved := extended(problem, lines[0], targets)]
            if curved is not lines[0] and len(lines) > 1:
                best.append(extended(problem, lines[1], targets))
        return min(best, key=cost)

    def _pinball(self, ridge: Ridge, slots: Array) -> float:
        """Judge held-out quantiles on the scale of normal scores, which all candidates share."""
        location = ridge.held_out[: len(slots)]
        scale = ridge.basis.scale
        steps = np.quantile(self.scales[scale, slots] - location[:, 0], _JUDGED_SHARES)
        error = (
            self.scales[SCORES, slots, None]
            - self.scales[SCORES, self._nearest(location + steps, scale)]
        )
        return float((error * (_JUDGED_SHARES - (error < 0))).mean())

    @staticmethod
    def _fit_spread(problem: Problem, residuals: Array) -> Ridge:
        sizes = np.round(np.abs(residuals - np.median(residuals)), 6)
        ranks = np.searchsorted(np.sort(sizes), sizes)[:, None] / len(sizes)
        return extended(problem, fit_ridge(problem, SCORES, Terms(), ranks), ranks)

    def _pool(self, index: Array, residuals: Array) -> Array:
        """Sort the residuals into pools, and give each one's pool."""
        n_pools = int(np.clip(len(index) // _ROWS_PER_POOL, 1, _MOST_POOLS))
        edges = np.unique(np.quantile(index, np.arange(1, n_pools) / n_pools, method="lower"))
        self.edges = edges[edges < index.max()]
        pool = np.searchsorted(self.edges, index)
        self.residuals = residuals[np.lexsort((residuals, pool))]
        self.sizes = np.bincount(pool)
        return pool

    def _nearest(self, points: Array, scale: int) -> Array:
        values = self.scales[scale]
        return np.searchsorted((values[1:] + values[:-1]) / 2, points)

    def parameters(self, inputs: Array) -> Array:
        location = self.ridge.predict(inputs)[:, 0]
        location = location if self.trees is None else location + self.trees.predict(inputs)
        index = location if self.spread is None else self.spread.predict(inputs)[:, 0]
        missing = np.zeros(len(index)) if self.gaps is None else self.gaps.parameters(inputs)[:, 1]
        return np.column_stack([location, np.searchsorted(self.edges, index), missing])

    def slots(self, parameters: Array, shares: Array) -> Array:
        location, pool, missing = parameters.T[:, :, None]
        pool = pool.astype(np.intp)
        within = np.minimum(shares / np.maximum(1 - missing, 1e-12), 1 - 1e-12)
        places = (np.cumsum(self.sizes) - self.sizes)[pool] + (within * self.sizes[pool]).astype(
            np.intp
        )
        slots = self._nearest(location + self.residuals[places], self.ridge.basis.scale)
        return np.where(shares > 1 - missing, self.scales.shape[1], slots) if self.gaps else slots


class Neighbours:
    """The values of the rows that the other columns make most alike. The parameters are their slots."""

    def __init__(self, problem: Problem, slots: Array, targets: Array, n_grid: int) -> None:
        """`targets` are the feature's own inputs."""
        self.ridge = extended(problem, _best_line(problem, SCORES, targets), targets)
        self.slot_of_row = slots
        errors = np.square(targets - self.ridge.held_out).mean()
        self.predictability = float(1 - errors / targets.var(axis=0).mean())
        self.index = None
        self.own = np.empty((len(slots), 0))
        if self.ridge.terms.linear and self.predictability > 0:
            self.index = NearestNeighbors(n_neighbors=min(n_grid, len(slots) - 1))
            # Ties would give all rows of a kind the same neighbours.
            jitter = 1e-6 * np.random.default_rng(0).normal(size=targets.shape)
            donors = self.index.fit(self.ridge.held_out + jitter).kneighbors(return_distance=False)
            self.own = slots[donors].astype(np.float64)

    def parameters(self, inputs: Array) -> Array:
        if self.index is None:
            return np.empty((inputs.shape[1], 0))
        donors = self.index.kneighbors(self.ridge.predict(inputs), return_distance=False)
        return np.asarray(self.slot_of_row[donors], dtype=np.float64)

    def slots(self, parameters: Array, shares: Array) -> Array:
        if self.index is None:
            return np.asarray(
                np.sort(self.slot_of_row)[(shares * len(self.slot_of_row)).astype(np.intp)]
            )
        places = (shares * parameters.shape[1]).astype(np.intp)
        return np.take_along_axis(parameters, places, axis=1).astype(np.intp)
