import numpy as np
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import cliqueml as cq
from tests.samples import numbers

rng = np.random.default_rng(0)
X = rng.uniform(size=(500, 2))
SPREAD = 3 * X[:, 0] * rng.normal(size=500)
COUNTS = rng.poisson(np.exp(2 * X[:, 0]))


def pinball(truth, prediction):
    return np.maximum(0.85 * (truth - prediction), 0.15 * (prediction - truth))


def test_a_quantile_model_is_judged_in_pinball_loss():
    exp = cq.explain_fitted(lambda rows: 3.1 * rows[:, 0], X, SPREAD, loss=pinball)
    expected = metrics.d2_pinball_score(SPREAD, 3.1 * X[:, 0], alpha=0.85)
    assert exp.notes == ()
    assert exp.settings["loss_score"]["skill"] == pytest.approx(expected, abs=1e-4)
    assert f"removes {expected:.0%} of the avoidable loss" in repr(exp)
    exp.save("result.clique")
    assert repr(cq.load("result.clique")) == repr(exp)


def test_a_good_mean_has_no_skill_as_a_quantile():
    y = X[:, 0] + rng.normal(scale=0.5, size=500)
    exp = cq.explain_fitted(lambda rows: rows[:, 0], X, y, loss=pinball)
    assert exp.settings["score"]["value"] > 0.1
    assert "no better than a baseline that always predicts the best constant" in exp.notes[0]


def test_a_loss_that_is_not_zero_when_perfect_gives_the_share_of_deviance():
    def poisson(truth, prediction):
        return prediction - truth * np.log(np.maximum(prediction, 1e-12))

    exp = cq.explain_fitted(lambda rows: np.exp(2 * rows[:, 0]), X, COUNTS, loss=poisson)
    expected = metrics.d2_tweedie_score(COUNTS, np.exp(2 * X[:, 0]), power=1)
    assert exp.settings["loss_score"]["skill"] == pytest.approx(expected)


@pytest.mark.parametrize("task", ["regression", "multi-output"])
def test_the_best_constant_for_absolute_error_is_the_weighted_median(task):
    X, y = numbers(task)
    weights = np.exp(X[:, 0])
    score = cq.explain("linear", X, y, loss="absolute_error", sample_weight=weights).settings
    median = np.quantile(y, 0.5, axis=0, weights=weights, method="inverted_cdf")
    expected = metrics.mean_absolute_error(y, median + 0 * y, sample_weight=weights)
    assert score["loss_score"]["baseline"] == pytest.approx(expected, rel=1e-4)


def test_the_best_constant_for_classes_follows_the_loss():
    X, _ = numbers(n=100)
    y = np.searchsorted(np.quantile(X[:, 0], [0.6, 0.9]), X[:, 0])
    shares = np.array([0.6, 0.3, 0.1])
    costs = np.array([1, 1, 10])

    def baseline(model, loss):
        return cq.explain(model, X, y, loss=loss).settings["loss_score"]["baseline"]

    def weighted_log_loss(truth, prediction):
        return -(truth * np.log(prediction.clip(1e-9))) @ costs

    best = shares * costs / (shares @ costs)
    assert baseline(LogisticRegression(), "log_loss") == pytest.approx(-shares @ np.log(shares))
    assert baseline(LogisticRegression(), weighted_log_loss) == pytest.approx(
        -(shares * costs) @ np.log(best), rel=0.02
    )
    assert baseline(LinearSVC(), lambda t, p: (t * (1 - p)) @ costs) == pytest.approx(0.9)
