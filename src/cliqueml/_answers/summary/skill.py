"""A model's skill in any loss, against the best constant prediction for that loss."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import optimize

from cliqueml._data.table import evenly_spaced
from cliqueml._question.losses import Loss
from cliqueml._question.offsets import Shift
from cliqueml._question.tasks import Target
from cliqueml._typing import Array, Score

_LEVELS = [0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99]
#: The search moves in at most this many directions, on about this many cells in all.
_MOST_DIRECTIONS = 30
_CELLS = 100_000
_HALVINGS = 12
_MOST_MOVES = 40


def score_in_loss(
    loss: Loss, target: Target, weights: Array, row_losses: Array, n_outputs: int
) -> Score | None:
    """Give the model's mean loss, the best constant's, and the share of that which is removed.

    `weights` and `row_losses` are ``(rows,)``. A loss need not be 0 for a perfect prediction.
    """
    if (target.values == target.values[0]).all():
        return None
    value = float(np.average(row_losses, weights=weights))
    if target.classes is not None:  # One row stands for each class.
        weights = np.bincount(target.values, weights, target.n_outputs)
        target = Target(target.task, np.arange(target.n_outputs), target.classes)
    truth = target.take(weights > 0).truth()
    weights = weights[weights > 0]
    constant = _best_constant(loss, target, truth, weights, n_outputs)
    baseline = _mean_loss(loss, truth, weights, constant)
    perfect = _mean_loss(loss, truth, weights, np.broadcast_to(truth, (len(truth), n_outputs)))
    return _score(loss, value, baseline, perfect)


def score_with_offset(
    loss: Loss, target: Target, weights: Array, row_losses: Array, shift: Shift, offset: Array
) -> Score | None:
    """The baseline gets the offset too, so that knowing the exposure counts as no skill."""
    truth = target.truth()
    mean = np.average(truth, axis=0, weights=weights)
    constant = np.broadcast_to(mean, truth.shape)
    centred = offset - np.average(offset, weights=weights) + shift.start
    unit = float(truth.std()) + float(offset.std()) if shift.link.slopes else 1.0

    def cost(step: float) -> float:
        guess = shift(constant, centred + step * unit)
        if not shift.link.slopes and (guess < 0).any():  # Past the pole of a link such as 1 / x.
            return np.inf
        guess = np.eye(2)[guess.argmax(axis=1)] if loss.uses_labels else guess
        return _mean_loss(loss, truth, weights, guess)

    with np.errstate(invalid="ignore"):
        baseline = float(optimize.minimize_scalar(cost, bounds=(-10, 10)).fun)
    value = float(np.average(row_losses, weights=weights))
    return _score(loss, value, baseline, _mean_loss(loss, truth, weights, truth))


def _score(loss: Loss, value: float, baseline: float, perfect: float) -> Score | None:
    if loss.uses_margins or loss.terms or perfect > min(value, baseline):
        perfect = 0.0  # The loss does not take the truth as a prediction.
    if not perfect < baseline < np.inf:
        return None
    skill = (baseline - value) / (baseline - perfect)
    return Score(metric=loss.title, value=value, baseline=baseline, skill=skill)


def _mean_loss(loss: Loss, truth: Array, weights: Array, prediction: Array) -> float:
    """Score one prediction ``(outputs,)``, or one for each row. Outside its domain, a loss is infinite."""
    repeated = np.full((len(truth), prediction.shape[-1]), prediction, dtype=np.float64)
    try:
        with np.errstate(all="ignore"):
            mean = float(loss(truth, repeated) @ weights / weights.sum())
    except ValueError:
        return np.inf
    return mean if np.isfinite(mean) else np.inf


def _best_constant(
    loss: Loss, target: Target, truth: Array, weights: Array, n_outputs: int
) -> Array:
    """Take the best of the usual guesses, and improve it in one direction at a time."""
    task = target.task
    if loss.terms:
        sizes, targets = loss.terms(truth)
        return np.asarray(weights @ (sizes * targets) / np.maximum(weights @ sizes, 1e-300))
    mean = np.average(truth, axis=0, weights=weights)
    if not task.has_classes:
        rows = evenly_spaced(len(truth), max(500, _CELLS // n_outputs**2))
        truth = truth[rows]
        weights = weights[rows]
    cost = partial(_mean_loss, loss, truth, weights)
    if loss.uses_margins:
        sides = np.arange(n_outputs) == mean.argmax() if task.has_classes else mean > 0.5
        return np.asarray(min([2.0 * sides - 1, 1.0 * sides, np.zeros(n_outputs)], key=cost))
    if loss.uses_labels:
        labels, which = np.unique(truth, axis=0, return_inverse=True)
        commonest = np.argsort(-np.bincount(which.ravel(), weights))[:_MOST_DIRECTIONS]
        by_label = [] if task.has_classes else [mean > 0.5]
        return np.asarray(min([*labels[commonest], *by_label], key=cost), float)
    directions = np.eye(min(n_outputs, _MOST_DIRECTIONS), n_outputs)
    if task.has_classes:  # Probabilities keep their sum.
        commonest = np.arange(n_outputs) == mean.argmax()
        starts = [mean, commonest, np.full(n_outputs, 1 / n_outputs)]
        directions = (directions - commonest)[~commonest[: len(directions)]]
    else:
        starts = [mean, *np.quantile(truth, _LEVELS, axis=0), np.zeros(1)]
        directions = directions * truth.std(axis=0)
    best = min((np.broadcast_to(start, n_outputs).astype(float) for start in starts), key=cost)
    for direction in directions:
        best = _descend(cost, best, direction / 2, in_unit_range=task.categorical)
    return best


def _descend(
    cost: Callable[[Array], float], best: Array, step: Array, *, in_unit_range: bool
) -> Array:
    """Step either way while the cost falls, and then halve the step."""
    lowest = cost(best)
    for _ in range(_HALVINGS):
        for signed in (step, -step):
            for _ in range(_MOST_MOVES):
                trial = best + signed
                outside = in_unit_range and (trial.min() < 0 or trial.max() > 1)
                if outside or (found := cost(trial)) >= lowest:
                    break
                best = trial
                lowest = found
        step = step / 2
    return best
