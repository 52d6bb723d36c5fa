"""Every predictor in scikit-learn equals the naive twin, or is refused before it is fitted."""

import inspect

import numpy as np
import pytest
from sklearn.base import ClassifierMixin, MetaEstimatorMixin, RegressorMixin, is_classifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler
from sklearn.utils import all_estimators, get_tags

import cliqueml as cq
from tests import naive
from tests.samples import numbers

KINDS = {
    name: kind
    for name, kind in all_estimators()
    if issubclass(kind, (RegressorMixin, ClassifierMixin, MetaEstimatorMixin))
    or hasattr(kind, "predict")
}
#: Small enough to be quick, or wide enough to fit these few rows.
SETTINGS = {"n_estimators": 4, "radius": 50.0, "n_alphas": 3, "Cs": 2, "n_iter": 2, "thresholds": 5}
#: These give no prediction of y.
REFUSED = {"SelectFromModel", "SequentialFeatureSelector", "FrozenEstimator"}


def build(name):
    kind = KINDS[name]
    classifies = issubclass(kind, ClassifierMixin) or "Classifier" in name
    inner = LogisticRegression() if classifies else Ridge()
    needed = {
        "estimator": inner,
        "base_estimator": inner,
        "estimators": [("only", inner)],
        "steps": [("scale", StandardScaler()), ("model", inner)],
        "param_grid": {"alpha": [0.1, 1.0]},
        "param_distributions": {"alpha": [0.1, 1.0]},
    }
    parameters = inspect.signature(kind).parameters
    params = {key: value for key, value in SETTINGS.items() if key in parameters}
    for key, parameter in parameters.items():
        takes_model = key == "estimator" and ("Chain" in name or "SelfTraining" in name)
        if parameter.default is parameter.empty or takes_model:
            params[key] = needed[key]
    if name in ("CCA", "PLSCanonical"):
        params["n_components"] = 1
    if name == "QuadraticDiscriminantAnalysis":
        params["reg_param"] = 0.1
    return kind(**params)


def data_for(name, model):
    several = "Chain" in name or not get_tags(model).target_tags.single_output
    tasks = [["positive", "multi-output"], ["binary", "multi-label"]]
    X, y = numbers(tasks[is_classifier(model)][several], n=60)
    X = np.abs(X)
    if name == "CategoricalNB":
        X = (np.median(X, axis=0) < X).astype(float)
    return X, y


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", KINDS)
def test_it_equals_the_twin_or_is_refused_before_fitting(name, monkeypatch):
    model = build(name)
    X, y = data_for(name, model)
    kind = get_tags(model).estimator_type
    if name in REFUSED or kind not in ("regressor", "classifier") or name == "IsotonicRegression":
        monkeypatch.setattr(type(model), "fit", lambda *_, **__: pytest.fail("it was fitted"))
        reasons = "explain_fitted|Pass a regressor|one column|has no target|novelty=True"
        with pytest.raises((TypeError, ValueError), match=reasons):
            cq.explain(model, X, y)
        return
    exp = cq.explain(model, X, y, cv=2, n_grid=4, n_jobs=1)
    folds = cq.cross_fit(model, X, y, cv=2, n_jobs=1)
    loss = exp.settings["loss"]
    if name == "QuantileRegressor":
        loss = lambda truth, out: np.abs(truth - out) / 2  # noqa: E731
    expected = naive.out_of_fold(folds, X, y, n_grid=4, loss=loss)
    np.testing.assert_allclose(exp.values, expected, atol=1e-7 * max(1, np.abs(expected).max()))


def test_the_unknown_label_of_a_semi_supervised_model_is_refused():
    X, y = numbers("binary")
    with pytest.raises(ValueError, match="-1 as unknown"):
        cq.explain(KINDS["LabelSpreading"](), X, 2 * y - 1)
