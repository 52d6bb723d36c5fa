"""Survival: the times at which curves are judged, the weights for censoring, and the scores.

A model's output is its chance of surviving past each time. Outcomes are ``(rows, 2)``: the time,
and 1 for an event or 0 for censoring.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize

from cliqueml._data.table import evenly_spaced
from cliqueml._messages import listing, show
from cliqueml._typing import Array

N_TIMES = 20
#: The quantiles of the observed times between which they lie. Later, few rows carry all weight.
_SPAN = (0.05, 0.9)
_CONCORDANCE_ROWS = 5000
#: The search for a slope starts among those that keep every log risk below this.
_USUAL_SLOPE = 50
_ANSWERS = {"yes": 1, "no": 0, "true": 1, "false": 0}


@dataclass(frozen=True)
class Horizon:
    """The `times` of a run, and the chance of being `uncensored` at any time."""

    times: Array
    uncensored: Callable[[Array], Array] = np.ones_like

    def truth(self, outcomes: Array) -> Array:
        """Give each row's weight at each time ``(rows, times)``, signed: positive while it survives.

        The weights are those of Graf et al. (1999). A row weighs nothing once it is censored.
        """
        time, event = outcomes.T
        alive = _inverse(self.uncensored(self.times))
        dead = event * _inverse(self.uncensored(time))
        return np.asarray(np.where(time[:, None] > self.times, alive, -dead[:, None]))


def _step_function(start: float, knots: Array, values: Array, times: Array) -> Array:
    """It takes each of `values` from its knot on, and is `start` before the first."""
    return np.append(start, values)[np.searchsorted(knots, times, "right")]


def _inverse(chance: Array) -> Array:
    return np.asarray(1 / np.where(chance > 0, chance, np.inf))


def widths(times: Array) -> Array:
    """Give the weight of each time in the trapezoid rule."""
    halves = np.diff(times) / 2
    return np.asarray(np.append(halves, 0) + np.append(0, halves))


def mean_survival(curves: Array, times: Array) -> Array:
    """Give the restricted mean survival time. All rows count as alive until the first time."""
    return np.asarray(times[0] + curves @ widths(times))


def brier_terms(truth: Array, times: Array, labelled: bool) -> tuple[Array, Array]:
    """Give the weights and the targets of the squared errors, both ``(rows, times)``."""
    shares = widths(times) / (times[-1] - times[0])
    if not labelled:  # The untouched row's curve stands in for the truth.
        return np.broadcast_to(shares, truth.shape), truth
    return np.abs(truth) * shares, (truth > 0).astype(np.float64)


def integrated_brier(truth: Array, curves: Array, times: Array, labelled: bool) -> Array:
    weights, target = brier_terms(truth, times, labelled)
    error = curves - target
    return np.asarray(np.einsum("ij,ij,ij->i", weights, error, error))


def check_outcomes(labels: Array) -> Array:
    """Take two columns, or times whose sign marks censoring, as XGBoost's Cox objective does."""
    if labels.ndim == 1 and labels.dtype.kind in "iuf":
        labels = np.column_stack([np.abs(labels), labels > 0])
    if labels.ndim != 2 or labels.shape[1] != 2:
        raise ValueError(
            "For survival, y must be a scikit-survival array or two columns, the time and then "
            f"the event; got shape {labels.shape}."
        )
    if labels.dtype.kind == "O":
        events = [_ANSWERS.get(str(value).casefold(), value) for value in labels[:, 1]]
        labels = np.column_stack([labels[:, 0], np.array(events, dtype=object)])
    is_flag = [all(value in (0, 1) for value in set(column.tolist())) for column in labels.T]
    if not is_flag[1]:
        fix = "Put the time first." if is_flag[0] else "Recode it, with 1 for the event."
        raise ValueError(
            "The event column must hold True or 1 for an event, and False or 0 for censoring; "
            f"got {listing(list(dict.fromkeys(labels[:, 1].tolist())))}. {fix}"
        )
    try:
        outcomes = labels.astype(np.float64)
    except (TypeError, ValueError):
        raise ValueError(
            f"Survival times must be numbers; got {listing(labels[:3, 0])}. Convert them."
        ) from None
    if (negative := np.flatnonzero(outcomes[:, 0] < 0)).size:
        raise ValueError(
            f"Survival times cannot be negative, but {len(negative):,} are (positions "
            f"{listing(negative)}). Correct or drop those rows."
        )
    return outcomes


def make_horizon(outcomes: Array, times: Any = None, latest: float = np.inf) -> Horizon:
    """Choose the times, or check those given. A model's curves may end at `latest`."""
    time, event = outcomes.T
    if not event.any():
        raise ValueError(
            "y holds no event, so there is nothing to predict. Check that the event column is "
            "True or 1 for an event."
        )
    inside = time[(time < time.max()) & (time <= latest)]
    if times is None:
        first, last = np.quantile(inside, _SPAN) if len(inside) else (0, 0)
        if first == last:
            raise ValueError(
                "y has too few distinct times inside the follow-up to judge a curve. Explain more "
                "rows, or classify survival past one time."
            )
        times = np.linspace(first, last, N_TIMES)
    times = check_times(times)
    if times[0] < time.min() or times[-1] >= time.max() or times[-1] > latest:
        raise ValueError(
            f"The loss's times run from {times[0]:g} to {times[-1]:g}, beyond the follow-up. "
            f"Keep them from {time.min():g} to below {min(time.max(), latest):g}."
        )
    distinct, which, leaving = np.unique(time, return_inverse=True, return_counts=True)
    at_risk = np.cumsum(leaving[::-1])[::-1]
    events = np.bincount(which, event)
    # An event counts as coming just before a censoring at the same time.
    hazard = (leaving - events) / np.maximum(at_risk - events, 1)
    return Horizon(times, partial(_step_function, 1.0, distinct, np.cumprod(1 - hazard)))


def check_times(times: Any) -> Array:
    try:
        given = np.ravel(np.asarray(times, dtype=np.float64))
    except (TypeError, ValueError):
        given = np.empty(0)
    is_valid = len(given) > 1 and np.isfinite(given).all() and given[0] >= 0
    if not (is_valid and (np.diff(given) > 0).all()):
        raise ValueError(
            f"'integrated_brier' takes two or more times, in rising order; got {show(times)}."
        )
    return given


class RiskSets:
    """The rows that are still at risk at each time. Weights are positive.

    All sums are of logarithms, so that no score is too far out.
    """

    def __init__(self, outcomes: Array, weights: Array) -> None:
        self._latest_first = np.argsort(-outcomes[:, 0], kind="stable")
        self._log_weights = np.log(weights)
        self._row_events = weights * outcomes[:, 1]
        self._times, which, leaving = np.unique(
            outcomes[:, 0], return_inverse=True, return_counts=True
        )
        self._sizes = np.cumsum(leaving[::-1])[::-1]
        self._events = np.bincount(which, self._row_events)

    def _log_totals(self, log_risk: Array) -> Array:
        terms = (log_risk + self._log_weights)[self._latest_first]
        return np.asarray(np.logaddexp.accumulate(terms)[self._sizes - 1])

    def log_hazard(self, log_risk: Array, times: Array) -> Array:
        """Give the logarithm of Breslow's cumulative hazard, for a row whose log risk is zero."""
        with np.errstate(divide="ignore"):
            rises = np.log(self._events) - self._log_totals(log_risk)
        return _step_function(-np.inf, self._times, np.logaddexp.accumulate(rises), times)

    def cox_slope(self, score: Array) -> float:
        """Give the multiple of a centred score that best serves as a log risk."""
        spread = float(np.abs(score).max())
        if not spread:
            return 0.0

        def cost(slope: float) -> float:
            log_risk = slope * score / spread
            return float(self._events @ self._log_totals(log_risk) - self._row_events @ log_risk)

        slope = optimize.minimize_scalar(cost, bounds=(-_USUAL_SLOPE, _USUAL_SLOPE)).x
        if abs(slope) > _USUAL_SLOPE - 1:
            slope = optimize.minimize_scalar(cost, bracket=(slope, 2 * slope)).x
        return float(slope / spread)


def concordance(expected_time: Array, outcomes: Array, weights: Array) -> float | None:
    """Give Harrell's share of comparable pairs that are in the right order."""
    rows = evenly_spaced(len(outcomes), _CONCORDANCE_ROWS)
    time, event = outcomes[rows].T
    expected_time = expected_time[rows]
    weights = weights[rows]
    right = total = 0.0
    for i in np.flatnonzero(event):
        later = (time > time[i]) | ((time == time[i]) & (event == 0))
        gap = expected_time[later] - expected_time[i]
        is_tied = np.abs(gap) <= 1e-10 * expected_time[i]
        right += weights[i] * weights[later] @ np.where(is_tied, 0.5, gap > 0)
        total += weights[i] * weights[later].sum()
    return float(right / total) if total else None
