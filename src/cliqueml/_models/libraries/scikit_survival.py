"""scikit-survival. Its trees are scikit-learn's, with a curve or a log risk in each leaf."""

from typing import Any

import numpy as np

from cliqueml._messages import Unsupported
from cliqueml._models.calling.survival import ProportionalHazards
from cliqueml._models.libraries import defaults, scikit_learn
from cliqueml._models.nesting import name_of, package_of
from cliqueml._models.objective import Objective
from cliqueml._models.reading.ensemble import Ensemble, check_known
from cliqueml._question import links
from cliqueml._typing import Array

_FORESTS = ("RandomSurvivalForest", "ExtraSurvivalTrees", "SurvivalTree", "ExtraSurvivalTree")
_BOOSTED = "GradientBoostingSurvivalAnalysis"
_COX = ("CoxPHSurvivalAnalysis", "CoxnetSurvivalAnalysis", _BOOSTED, f"Componentwise{_BOOSTED}")
#: A forest holds a value for every distinct time of every row that it is asked about.
_MOST_CELLS = 2**22


class Library(defaults.Library):
    thread_safe = True
    tree_models = (*_FORESTS, _BOOSTED)

    def objective(self, model: Any) -> Objective | None:
        if not hasattr(model, "predict"):
            return None
        return Objective("survival", "integrated_brier", None, "risk")

    def gives_curves(self, model: Any) -> bool:
        if _may_be_cox(model):
            return _is_cox(model) and getattr(model, "fit_baseline_model", True)
        return super().gives_curves(model) and not getattr(model, "low_memory", False)

    def risk_scale(self, model: Any) -> tuple[bool, bool]:
        return not getattr(model, "_predict_risk_score", True), _is_cox(model)

    def curves_of_scores(self, model: Any, row: Any, times: Array) -> defaults.ToCurves | None:
        """A Cox model builds its curves row by row, but the baseline of one row serves for all."""
        if not (_is_cox(model) and self.gives_curves(model)):
            return None
        (hazard,) = model.predict_cumulative_hazard_function(row)
        with np.errstate(divide="ignore"):
            baseline = np.log(hazard.a * hazard.y)[defaults.steps_at(hazard.x, times)]
        return ProportionalHazards(
            baseline, float(model.predict(row)[0]), slope=1.0, takes_log=False
        )

    def curves(self, model: Any, batch: Any, times: Array) -> Array:
        if name_of(model) not in _FORESTS:
            return super().curves(model, batch, times)
        at = defaults.steps_at(model.unique_times_, times)
        step = max(1, _MOST_CELLS // len(model.unique_times_))
        parts = [
            model.predict_survival_function(batch[start : start + step], return_array=True)[:, at]
            for start in range(0, batch.shape[0], step)
        ]
        return np.concatenate(parts)

    def check_trees(self, model: Any) -> None:
        known = (*scikit_learn.PARAMETERS, "low_memory", "dropout_rate")
        check_known("parameter", model.get_params(deep=False), known)
        if getattr(model, "low_memory", False):
            raise Unsupported("with low_memory=True its leaves hold no curves")

    def read_trees(self, model: Any) -> Ensemble:
        if name_of(model) != _BOOSTED:
            raise Unsupported("a survival forest is walked for its curves, not for its risk score")
        rate = model.learning_rate * getattr(model, "_scale", 1.0)
        link = links.IDENTITY if model.loss == "coxph" else links.EXP
        return scikit_learn.read_boosted(model, rate, link)

    def read_curves(self, model: Any, times: Array) -> Ensemble:
        members = getattr(model, "estimators_", [model])
        at = defaults.steps_at(model.unique_times_, times)
        values = np.concatenate([member.tree_.value[:, at, 1] for member in members])
        return scikit_learn.read_averaged(model, members, values, links.IDENTITY)


def _may_be_cox(model: Any) -> bool:
    return package_of(model) == "sksurv" and name_of(model) in _COX


def _is_cox(model: Any) -> bool:
    return _may_be_cox(model) and getattr(model, "loss", "coxph") == "coxph"
