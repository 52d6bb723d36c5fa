"""Ridge regression whose answer for a row leaves that row out, and trees for what it misses."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from cliqueml._grids.conditional.terms import Basis, Screen, Terms
from cliqueml._typing import Array

#: Penalties, per row.
_PENALTIES = np.array([1e-9, 1e-3, 1e-2, 0.05, 0.3, 2])
#: The penalty is chosen on so many of the targets' cells, in at least so many rows.
_JUDGED_CELLS = 5000
_FEWEST_JUDGED = 500
_MOST_LINEAR = 120
_MOST_ADDED = 8
#: Targets for this many levels make each ridge slow, so they get a shorter search.
MANY_LEVELS = 4
N_FOLDS = 3
_BOOSTED_ROWS = 5000
#: Trees have found a pattern in the residuals if their forecast correlates this surely, and this much.
_SURE = 3.0
_LEAST_CORRELATION = 0.1
#: If the first fold is less sure than this, the others are not fitted.
_HOPELESS = 0.5


@dataclass(frozen=True)
class Problem:
    """Predict something in these `rows` of `inputs` ``(scales, all rows, inputs)``, from those `allowed`."""

    inputs: Array
    screens: list[Screen]
    rows: Array
    allowed: Array


@dataclass(frozen=True)
class Ridge:
    """`held_out` is the leave-one-out prediction ``(rows, outputs)`` of the rows that it was fitted on."""

    basis: Basis
    terms: Terms
    slopes: Array
    intercept: Array
    held_out: Array

    def predict(self, inputs: Array) -> Array:
        return np.asarray(self.basis.matrix(inputs, self.terms) @ self.slopes + self.intercept)


def fit_ridge(problem: Problem, scale: int, terms: Terms, targets: Array) -> Ridge:
    basis = problem.screens[scale].basis
    x = basis.matrix(problem.inputs, terms)
    x = x if len(x) == len(problem.rows) else x[problem.rows]
    centre = x.mean(axis=0)
    x -= centre
    gram = x.T @ x
    spread = np.sqrt(gram.diagonal() / len(x))
    spread[spread < 1e-12] = np.inf
    mean = targets.mean(axis=0)
    y = targets - mean
    sizes, axes = np.linalg.eigh(gram / spread / spread[:, None])
    axes /= spread[:, None]
    shrink = 1 / (np.maximum(sizes, 0)[:, None] + len(x) * _PENALTIES)
    rotated = x @ axes
    sums = rotated.T @ y
    leverage = np.minimum(np.square(rotated) @ shrink, 1 - 1e-12)

    def errors(k: int, rows: slice) -> Array:
        """Give the leave-one-out errors under one penalty."""
        fitted = rotated[rows] @ (sums * shrink[:, [k]])
        return np.asarray((y[rows] - fitted) / (1 - leverage[rows, [k]]))

    judged = slice(max(_FEWEST_JUDGED, _JUDGED_CELLS // y.shape[1]))
    best = int(np.argmin([np.abs(errors(k, judged)).mean() for k in range(len(_PENALTIES))]))
    slopes = axes @ (sums * shrink[:, [best]])
    held_out = targets - errors(best, slice(None)) if len(sizes) else np.broadcast_to(mean, y.shape)
    return Ridge(basis, terms, slopes, mean - centre @ slopes, held_out)


def linear_candidates(problem: Problem, scale: int, targets: Array) -> list[Ridge]:
    """Fit the inputs that correlate with the target and, if there are rows enough, all inputs."""
    related = problem.screens[scale].related(targets, problem.rows, problem.allowed)
    choices = [related[:_MOST_LINEAR]]
    everything = np.flatnonzero(problem.allowed)
    if len(related) < len(everything) <= min(_MOST_LINEAR, len(targets) / 2):
        choices.append(everything)
    return [fit_ridge(problem, scale, Terms(tuple(one.tolist())), targets) for one in choices]


def extended(problem: Problem, model: Ridge, targets: Array) -> Ridge:
    """Add terms one by one, for as long as the residuals ask for one and it helps."""
    screen = problem.screens[model.basis.scale]
    for _ in range(_MOST_ADDED if targets.shape[1] < MANY_LEVELS else _MOST_ADDED // 2):
        residuals = targets - model.held_out
        terms = screen.next_terms(model.terms, residuals, problem.rows, problem.allowed)
        if terms is None:
            break
        larger = fit_ridge(problem, model.basis.scale, terms, targets)
        if np.abs(targets - larger.held_out).mean() >= np.abs(residuals).mean():
            break
        model = larger
    return model


@dataclass(frozen=True)
class Trees:
    """Boosted trees on some `columns` of the raw inputs. `held_out` is cross-fitted."""

    models: list[Any]
    columns: Array
    held_out: Array

    def predict(self, inputs: Array) -> Array:
        return np.asarray(
            np.mean([m.predict(inputs[0][:, self.columns]) for m in self.models], axis=0)
        )


def pattern_in(problem: Problem, residuals: Array, likely: list[Terms]) -> Trees | None:
    """Give trees that predict the residuals ``(rows,)``, if any can. They try `likely` inputs first."""
    curved = [
        k for t in likely for k in (*t.curves, *np.ravel([*t.products, *t.ratios]).astype(int))
    ]
    order = [
        *curved,
        *(k for terms in likely for k in terms.linear),
        *np.flatnonzero(problem.allowed),
    ]
    columns = np.array(list(dict.fromkeys(order))[:20], dtype=np.intp)
    clipped = np.clip(residuals, *np.quantile(residuals, [0.005, 0.995]))
    if not len(columns) or len(residuals) < 60 or clipped.std() < 1e-6:
        return None
    x = problem.inputs[0][problem.rows][:, columns]
    fold = np.arange(len(x)) % N_FOLDS
    held_out = np.empty(len(x))
    models = []
    for k in range(N_FOLDS):
        train = np.flatnonzero(fold != k)[:_BOOSTED_ROWS]
        model = HistGradientBoostingRegressor(
            max_iter=15,
            learning_rate=0.25,
            max_leaf_nodes=12,
            min_samples_leaf=10,
            max_bins=63,
            early_stopping=False,
            random_state=0,
        )
        models.append(model.fit(x[train], clipped[train]))
        held_out[fold == k] = model.predict(x[fold == k])
        if not k and _sureness(held_out[fold == k], clipped[fold == k]) < _HOPELESS:
            return None
    is_sure = _sureness(held_out, clipped) > _SURE
    if not is_sure or np.corrcoef(held_out, clipped)[0, 1] < _LEAST_CORRELATION:
        return None
    return Trees(models, columns, held_out)


def _sureness(forecast: Array, truth: Array) -> float:
    """Give the z of their covariance."""
    products = (forecast - forecast.mean()) * (truth - truth.mean())
    return float(products.sum() / (np.linalg.norm(products) or np.inf))
