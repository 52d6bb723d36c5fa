"""The objectives of scikit-learn's estimators, which all follow from their parameters."""

from typing import Any

from sklearn import dummy, ensemble, linear_model, neural_network, svm, tree
from sklearn.base import is_classifier

from cliqueml._method import links
from cliqueml._models.calling.out_of_bag import FORESTS
from cliqueml._models.libraries import jobs
from cliqueml._models.objective import Objective

_LOSSES = {
    **{name: name for name in ("squared_error", "absolute_error", "poisson", "gamma")},
    "friedman_mse": "squared_error",
    "log_loss": "log_loss",
    "gini": "brier",
    "entropy": "log_loss",
    "hinge": "hinge",
}
_LEAST_SQUARES = (
    linear_model.LinearRegression, linear_model.Ridge, linear_model.RidgeCV,
    linear_model.ElasticNet, linear_model.ElasticNetCV, linear_model.LassoCV,
    linear_model.MultiTaskElasticNetCV, linear_model.MultiTaskLassoCV, linear_model.Lars,
    linear_model.OrthogonalMatchingPursuit, linear_model.OrthogonalMatchingPursuitCV,
    linear_model.BayesianRidge, linear_model.ARDRegression,
    linear_model.RidgeClassifier, linear_model.RidgeClassifierCV,
)  # fmt: skip
_FIXED: dict[Any, str] = {
    _LEAST_SQUARES: "squared_error",
    (linear_model.LogisticRegression, neural_network.MLPClassifier): "log_loss",
    (svm.SVC, svm.NuSVC): "hinge",
    (svm.SVR, svm.NuSVR): "epsilon_insensitive",
    linear_model.PoissonRegressor: "poisson",
    linear_model.GammaRegressor: "gamma",
    linear_model.HuberRegressor: "huber",
}
_BY_LOSS = (
    ensemble.GradientBoostingRegressor,
    ensemble.GradientBoostingClassifier,
    ensemble.HistGradientBoostingRegressor,
    ensemble.HistGradientBoostingClassifier,
    linear_model.SGDRegressor,
    linear_model.SGDClassifier,
    neural_network.MLPRegressor,
    svm.LinearSVC,
    svm.LinearSVR,
)


class Objectives(jobs.Objectives):
    def objective(self, model: Any) -> Objective | None:
        if isinstance(model, linear_model.TweedieRegressor):
            return Objective("tweedie", "tweedie", float(model.power))
        if isinstance(model, linear_model.QuantileRegressor):
            return _quantile(model.quantile)
        if isinstance(model, dummy.DummyRegressor):
            if model.strategy == "quantile":
                return _quantile(model.quantile)
            loss = {"mean": "squared_error", "median": "absolute_error"}.get(model.strategy)
            return Objective(model.strategy, loss)
        name = _name(model)
        if name == "quantile":
            is_exact = isinstance(model, ensemble.GradientBoostingRegressor)
            return _quantile(model.alpha if is_exact else model.quantile)
        if name == "epsilon_insensitive" and getattr(model, "epsilon", None) == 0:
            return Objective(name, "absolute_error")
        return None if name is None else Objective(name, _LOSSES.get(name))

    def link(self, model: Any) -> links.Link | None:
        objective = self.objective(model)
        if objective is None:
            return None
        if is_classifier(model):
            is_additive = isinstance(model, (*_BY_LOSS, linear_model.LogisticRegression))
            return links.SIGMOID if is_additive and objective.loss == "log_loss" else None
        if isinstance(model, linear_model.TweedieRegressor):
            is_log = model.link == "log" or (model.link == "auto" and model.power > 0)
            return links.EXP if is_log else links.IDENTITY if model.power == 0 else None
        return links.EXP if objective.loss in ("poisson", "gamma") else links.IDENTITY


def _name(model: Any) -> str | None:
    if isinstance(model, (tree.BaseDecisionTree, *FORESTS)):
        name = getattr(model, "criterion", None)
    elif isinstance(model, _BY_LOSS):
        name = getattr(model, "loss", "squared_error")  # Older MLPs have no other.
    else:
        return next((name for kinds, name in _FIXED.items() if isinstance(model, kinds)), None)
    return name if isinstance(name, str) else "custom"


def _quantile(level: float | None) -> Objective | None:
    """Without a level the estimator refuses to fit, in its own words."""
    return None if level is None else Objective("quantile", "pinball", float(level))
