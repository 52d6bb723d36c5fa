"""Survival models, each as a predictor of curves at the run's times."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cliqueml._data.dataset import Dataset
from cliqueml._data.table import Table
from cliqueml._method import survival
from cliqueml._method.losses import loss_name, loss_parameter
from cliqueml._method.survival import Horizon, Steps
from cliqueml._method.tasks import SURVIVAL, Task, make_target
from cliqueml._models.anatomy import name_of
from cliqueml._models.libraries import is_well_known, library_of, objective_of
from cliqueml._models.predictor import BadOutputError, Predictor, to_matrix
from cliqueml._models.steps import transformed, unwrap
from cliqueml._typing import Array, LossLike


def predicts_survival(model: Any) -> bool:
    objective = objective_of(model)
    has_curves = hasattr(type(unwrap(model)[1]), "predict_survival_function")
    return has_curves or (objective is not None and objective.predicts in ("risk", "time"))


def is_survival(model: Any, data: Dataset, stated: Task | None, loss: LossLike) -> bool:
    """Without `y`, or with another loss, a survival model's score is explained as it is."""
    if stated is not None:
        return stated is SURVIVAL
    if data.y_is_survival or loss_name(loss) == "integrated_brier":
        return True
    return (
        data.y is not None and loss_name(loss) in ("auto", "objective") and predicts_survival(model)
    )


def outcomes_of(model: Any, data: Dataset) -> Array | None:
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


def horizon_for(models: list[Any], outcomes: Array | None, loss: LossLike) -> Horizon:
    """The follow-up of `models` bounds the times, or without outcomes, supplies them."""
    times = loss_parameter(loss) if loss_name(loss) == "integrated_brier" else None
    finals = [unwrap(model)[1] for model in models]
    known = [final.unique_times_ for final in finals if hasattr(final, "unique_times_")]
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
    return Horizon(survival.check_times(times), Steps(np.empty(0), np.empty(0), 1.0))


@dataclass(frozen=True)
class _ProportionalHazards:
    """From a model's ``(rows, 1)`` scores to curves. `hazard` is that of a score at `centre`."""

    hazard: Array
    centre: float
    slope: float
    takes_log: bool

    def __call__(self, scores: Array) -> Array:
        log_risk = self.slope * (_on_log_scale(scores, self.takes_log) - self.centre)
        return np.asarray(np.exp(-self.hazard * np.exp(np.minimum(log_risk, 700))))


def _on_log_scale(scores: Array, takes_log: bool) -> Array:
    scores = scores.astype(np.float64)
    return np.log(np.maximum(scores, 1e-300)) if takes_log else scores


class SurvivalPredictor(Predictor):
    """A model gives curves itself, or else scores that `curves_of` turns into curves."""

    horizon: Horizon

    def __init__(self, model: Any, horizon: Horizon, table: Table, outcomes: Array | None) -> None:
        """`table` and `outcomes` are the rows from which a risk score gets its baseline."""
        super().__init__(model, SURVIVAL, len(horizon.times), None)
        self.horizon = horizon
        self.threads_by_default = is_well_known(model) and hasattr(model, "predict")
        self._steps, self._final = unwrap(model)
        self._library = library_of(self._final)
        first = transformed(self._steps, table.batch(np.arange(1), {}))
        self.curves_of = self._library.curves_of_scores(self._final, first, horizon.times)
        if self.curves_of is None and not self._library.gives_curves(self._final):
            width = to_matrix(self._library.risk(self._final, first), 1).shape[1]
            self.curves_of = np.asarray if width > 1 else self._baseline(table, outcomes)

    def _baseline(self, table: Table, outcomes: Array | None) -> Callable[[Array], Array]:
        if outcomes is None or not outcomes[:, 1].any():
            raise ValueError(
                f"This {name_of(self._final)} gives only a risk score, and its curves need rows "
                "with events. Pass y, or leave out task to explain the score itself."
            )
        takes_log, is_log_risk = self._library.risk_scale(self._final)
        scores = self._risk(table.batch(np.arange(table.n_rows), {}), table.n_rows)
        scores = _on_log_scale(scores[:, 0], takes_log)
        centre = float(scores.mean())
        slope = 1.0 if is_log_risk else survival.cox_slope(scores - centre, outcomes)
        hazard = survival.breslow(slope * (scores - centre), outcomes)(self.horizon.times)
        return _ProportionalHazards(hazard, centre, slope, takes_log)

    @property
    def has_risk_score(self) -> bool:
        return self.curves_of not in (None, np.asarray)

    def risk(self, batch: Any, rows: Array) -> Array:
        return self._risk(batch, len(rows))

    def _risk(self, batch: Any, n: int) -> Array:
        risk = to_matrix(self._library.risk(self._final, transformed(self._steps, batch)), n)
        if not np.isfinite(risk).all():
            raise BadOutputError("The model's risk score is NaN or infinite for some rows.")
        return risk

    def scores(self, batch: Any, rows: Array) -> Array:
        if self.curves_of is not None:
            return self.curves_of(self._risk(batch, len(rows)))
        return self._library.curves(
            self._final, transformed(self._steps, batch), self.horizon.times
        )
