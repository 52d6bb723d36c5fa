"""Survival models, each as a predictor of curves at the run's times."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from cliqueml._data.rows import Rows
from cliqueml._data.table import Table
from cliqueml._models.calling.functions import FunctionPredictor
from cliqueml._models.calling.predictor import BadOutputError, Hints, Predictor, to_matrix
from cliqueml._models.libraries import is_well_known, library_of, objective_of
from cliqueml._models.nesting import inherits, is_search, name_of, transformed, unwrap
from cliqueml._question import survival
from cliqueml._question.losses import Loss
from cliqueml._question.survival import Horizon
from cliqueml._question.tasks import REGRESSION, SURVIVAL, make_target
from cliqueml._typing import Array


def outcomes_of(model: Any, data: Rows) -> Array | None:
    """Check the model and `y` for survival. Only a Cox booster marks censoring by a time's sign."""
    final = unwrap(model)[1]
    objective = objective_of(model)
    if objective is not None and objective.predicts not in ("risk", "time"):
        raise TypeError(
            f"The task is survival, but this {name_of(final)} has the objective "
            f"{objective.name!r}, which ignores censoring. Use a scikit-survival model, XGBoost's "
            "survival:cox or survival:aft, or a preset such as 'forest'."
        )
    if data.y is None:
        return None
    takes_signs = objective and objective.predicts == "risk" and library_of(final).signs_times
    if data.y.ndim == 1 and not takes_signs:
        raise ValueError(
            "For survival, y needs the event as well as the time. Pass a scikit-survival array, "
            "or two columns: y=[time, event]."
        )
    return make_target(data.y, SURVIVAL).values


def check_trainable(estimator: Any, outcomes: Array, training_rows: list[Array]) -> None:
    """Refuse, before any fit, what would fail in a fold or train on the wrong thing."""
    time, event = outcomes.T
    if not all(event[rows].any() for rows in training_rows):
        raise ValueError(
            f"A fold would train on no event, since y holds only {int(event.sum())}. Use more "
            "rows, or folds that share the events."
        )
    final = unwrap(estimator)[1]
    objective = objective_of(estimator)
    models_time = objective is not None and objective.predicts == "time"
    if models_time and (zero := np.count_nonzero((time == 0) & (event == 1))):
        raise ValueError(
            f"{name_of(final)} models the logarithm of time, but {zero:,} events are at time 0. "
            "Give them a small positive time."
        )
    is_tuned_here = is_search(estimator) and not hasattr(estimator, "best_params_")
    if is_tuned_here and library_of(final).signs_times and (models_time or not estimator.scoring):
        raise ValueError(
            f"A search would score this {name_of(final)} as a regression on the times. Pass it "
            "with its parameters chosen or, for a Cox objective, give the search a scoring."
        )


def horizon_for(models: list[Any], outcomes: Array | None, loss: Loss) -> Horizon:
    """The follow-up of `models` bounds the times, or without outcomes, supplies them."""
    times = loss.parameter if loss.name == "integrated_brier" else None
    finals = [unwrap(model)[1] for model in models]
    known = [
        final.unique_times_
        for final in finals
        if library_of(final).gives_curves(final) and hasattr(final, "unique_times_")
    ]
    if outcomes is not None:
        return survival.make_horizon(
            outcomes, times, min((own[-1] for own in known), default=np.inf)
        )
    if known:
        return survival.make_horizon(np.column_stack([known[0], np.ones(len(known[0]))]), times)
    if times is None:
        raise ValueError(
            "Without y, the times of the curves are not known. Pass y, or "
            "loss=('integrated_brier', times)."
        )
    return Horizon(survival.check_times(times))


@dataclass(frozen=True)
class ProportionalHazards:
    """From a model's ``(rows, 1)`` scores to curves. `log_hazard` is that of a score at `centre`."""

    log_hazard: Array
    centre: float
    slope: float
    takes_log: bool

    def __call__(self, scores: Array) -> Array:
        log_risk = self.slope * (_on_log_scale(scores, self.takes_log) - self.centre)
        return np.asarray(np.exp(-np.exp(np.minimum(self.log_hazard + log_risk, 700))))


def _on_log_scale(scores: Array, takes_log: bool) -> Array:
    scores = scores.astype(np.float64)
    return np.log(np.maximum(scores, 1e-300)) if takes_log else scores


class SurvivalPredictor(Predictor):
    """A model gives curves itself, or else scores that `curves_of` turns into curves."""

    horizon: Horizon

    def __init__(
        self, model: Any, horizon: Horizon, loss: Loss, data: Rows, outcomes: Any, trained: Array
    ) -> None:
        """A risk score gets its baseline hazard from the `trained` rows of `data`."""
        super().__init__(model, SURVIVAL, len(horizon.times), None)
        self.horizon = horizon
        self.threads_by_default = is_well_known(model) and hasattr(model, "predict")
        self._steps, self._final = unwrap(model)
        self._library = library_of(self._final)
        row = data.table.take(trained[:1])
        scorer = None
        if inherits(model, "torch", "Module"):
            scorer = self._library.native_predictor(model, Hints(row, None, REGRESSION, None))
        risk = partial(self._library.risk, self._final)
        self._scorer = scorer or FunctionPredictor(risk, REGRESSION, 1)
        first = transformed(self._steps, self.builder(row)())
        self.curves_of = self._library.curves_of_scores(self._final, first, horizon.times)
        if self.curves_of is None and not self._library.gives_curves(self._final):
            width = self._risk_of(data.table, trained[:8]).shape[1]
            if width > 1 and (loss.parameter is None or width != self.n_outputs):
                raise ValueError(
                    f"The model gives {width} outputs for each row. If they are survival curves, "
                    f"name their {width} times: loss=('integrated_brier', times)."
                )
            self.curves_of = np.asarray if width > 1 else self._baseline(data, outcomes, trained)

    def stage(self, table: Table) -> Table:
        return self._scorer.stage(table)

    def running(self) -> AbstractContextManager[Any]:
        return self._scorer.running()

    def _risk_of(self, table: Table, rows: Array) -> Array:
        with self.running():
            return self.risk(self.builder(table.take(rows))(), rows)

    def _baseline(self, data: Rows, outcomes: Array | None, trained: Array) -> ProportionalHazards:
        weights = np.ones(data.table.n_rows) if data.weights is None else data.weights
        rows = trained[weights[trained] > 0]
        if outcomes is None or not outcomes[rows, 1].any():
            raise ValueError(
                f"This {name_of(self._final)} gives only a risk score, and its curves need rows "
                "with events. Pass y, or leave out task to explain the score itself."
            )
        risk_sets = survival.RiskSets(outcomes[rows], weights[rows])
        takes_log, is_log_risk = self._library.risk_scale(self._final)
        scores = _on_log_scale(self._risk_of(data.table, rows)[:, 0], takes_log)
        centre = float(scores.mean())
        slope = 1.0 if is_log_risk else risk_sets.cox_slope(scores - centre)
        log_hazard = risk_sets.log_hazard(slope * (scores - centre), self.horizon.times)
        return ProportionalHazards(log_hazard, centre, slope, takes_log)

    @property
    def has_risk_score(self) -> bool:
        return self.curves_of not in (None, np.asarray)

    def risk(self, batch: Any, rows: Array) -> Array:
        risk = to_matrix(self._scorer.scores(transformed(self._steps, batch), rows), len(rows))
        if risk.dtype.kind not in "biuf":
            raise BadOutputError(
                "For survival, a function must return numbers: a risk score for each row, or "
                "curves. If it is a model's method, pass the model itself."
            )
        if not np.isfinite(risk).all():
            raise BadOutputError("The model's risk score is NaN or infinite for some rows.")
        return risk

    def scores(self, batch: Any, rows: Array) -> Array:
        if self.curves_of is not None:
            return self.curves_of(self.risk(batch, rows))
        return self._library.curves(
            self._final, transformed(self._steps, batch), self.horizon.times
        )
