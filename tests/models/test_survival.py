"""Survival models against scikit-survival's own integrated Brier score."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cliqueml as cq
from cliqueml._cli import main
from tests import naive
from tests.samples import assert_close, needs

ensemble, linear, metrics, nonparametric, svm, tree, util = (
    needs(f"sksurv.{name}")
    for name in ("ensemble", "linear_model", "metrics", "nonparametric", "svm", "tree", "util")
)


def patients(n=120, seed=0):
    """Age shortens life, and the dose lengthens it. Times are tied."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=["age", "dose", "noise"])
    life = np.ceil(rng.exponential(30 * np.exp(0.7 * X.dose - X.age)))
    leave = np.ceil(rng.uniform(0, 100, n))
    return X, util.Surv.from_arrays(life <= leave, np.minimum(life, leave))


X, Y = patients()
TRAIN = patients(200, 1)


def own_curves(model, times):
    return lambda rows: np.array([f(times) for f in model.predict_survival_function(rows)])


def assert_equals_twin(exp, curves, tolerance=1e-9):
    times = np.array(exp.settings["times"])
    uncensored = nonparametric.CensoringDistributionEstimator().fit(Y).predict_proba

    def loss(_, chance):
        died = (Y["time"][:, None] <= times) & Y["event"][:, None]
        at_death = uncensored(np.minimum(Y["time"], times[-1]))[:, None]
        errors = died * chance**2 / at_death + (Y["time"][:, None] > times) * (
            1 - chance
        ) ** 2 / uncensored(times)
        return np.trapezoid(errors, times) / np.ptp(times)

    score = metrics.integrated_brier_score(Y, Y, curves(X), times)
    assert exp.baseline_loss.mean() == pytest.approx(score, rel=tolerance)
    assert_close(exp.predictions, curves(X), tolerance)
    assert_close(exp.values, naive.importance(curves, X, loss=loss, n_grid=4), tolerance)
    area = naive.importance(
        lambda rows: np.trapezoid(curves(rows), times), X, what="effects", n_grid=4
    )
    assert_close(exp.effects, area, tolerance)


@pytest.mark.parametrize(
    ("model", "engine"),
    [
        (ensemble.RandomSurvivalForest(5), "trees"),
        (ensemble.RandomSurvivalForest(5), "predict"),
        (make_pipeline(StandardScaler(), ensemble.ExtraSurvivalTrees(5)), "trees"),
        (tree.SurvivalTree(), "trees"),
        (ensemble.GradientBoostingSurvivalAnalysis(n_estimators=8, dropout_rate=0.2), "trees"),
        (ensemble.GradientBoostingSurvivalAnalysis(n_estimators=8), "predict"),
        (make_pipeline(StandardScaler(), linear.CoxPHSurvivalAnalysis()), "auto"),
        (linear.CoxnetSurvivalAnalysis(fit_baseline_model=True), "auto"),
        (ensemble.ComponentwiseGradientBoostingSurvivalAnalysis(), "auto"),
    ],
    ids=str,
)
def test_models_with_curves_equal_the_twin(model, engine):
    exp = cq.explain_fitted(model.fit(*TRAIN), X, Y, engine=engine, n_grid=4)
    assert_equals_twin(exp, own_curves(model, exp.settings["times"]))


@pytest.mark.parametrize("engine", ["trees", "predict"])
def test_a_cox_booster_gets_a_breslow_baseline(engine):
    signed = np.where(TRAIN[1]["event"], 1, -1) * TRAIN[1]["time"]
    model = needs("xgboost").XGBRegressor(objective="survival:cox", n_estimators=6, max_depth=2)
    model.fit(TRAIN[0], signed)
    exp = cq.explain_fitted(
        model, X, np.where(Y["event"], 1, -1) * Y["time"], engine=engine, n_grid=4
    )
    breslow = linear.coxph.BreslowEstimator().fit(
        np.log(model.predict(X), dtype=float), Y["event"], Y["time"]
    )
    baseline = breslow.baseline_survival_(exp.settings["times"])
    assert_equals_twin(
        exp, lambda rows: baseline ** model.predict(rows).astype(float)[:, None], 1e-4
    )
    risk = metrics.concordance_index_censored(Y["event"], Y["time"], model.predict(X))[0]
    assert exp.settings["score"]["value"] == pytest.approx(risk, abs=1e-3)


@pytest.mark.parametrize("engine", ["trees", "predict"])
@pytest.mark.parametrize(
    ("name", "errors"),
    [("normal", stats.norm), ("logistic", stats.logistic), ("extreme", stats.gumbel_l)],
)
def test_an_aft_booster_uses_its_own_distribution(name, errors, engine):
    model = needs("xgboost").XGBRegressor(
        objective="survival:aft",
        n_estimators=9,
        aft_loss_distribution=name,
        aft_loss_distribution_scale=1.25,
    )
    booster = cq.cross_fit(model, *TRAIN, cv=2, refit=True).final_model
    exp = cq.explain_fitted(booster.get_booster(), X, Y, engine=engine, n_grid=4)
    times = np.array(exp.settings["times"])
    assert_equals_twin(
        exp, lambda rows: errors.sf(np.log(times / booster.predict(rows)[:, None]) / 1.25), 1e-4
    )


def xgboost(objective):
    return lambda: make_pipeline(
        StandardScaler(),
        needs("xgboost").XGBRegressor(objective=objective, n_estimators=30, max_depth=2),
    )


@pytest.mark.parametrize(
    "model",
    [
        "forest",
        "boosting",
        "linear",
        svm.FastSurvivalSVM,
        lambda: svm.FastSurvivalSVM(rank_ratio=0, fit_intercept=True),
        linear.CoxnetSurvivalAnalysis,
        xgboost("survival:cox"),
        xgboost("survival:aft"),
        lambda: needs("catboost").CatBoostRegressor(30, loss_function="Cox"),
    ],
)
def test_cross_validation_finds_what_matters_and_which_way(model):
    exp = cq.explain(model if isinstance(model, str) else model(), *patients(300), cv=2)
    assert list(exp.summary().index) == ["age", "dose", "noise"]
    assert exp.summary().direction[:2].tolist() == ["down", "up"]
    assert exp.settings["score"]["value"] > 0.7
    assert exp.settings["loss_score"]["skill"] > 0.1


def test_a_function_may_give_curves_at_named_times_with_or_without_labels():
    model = linear.CoxPHSurvivalAnalysis().fit(*TRAIN)
    options = {"loss": ("integrated_brier", [5, 10, 40]), "n_grid": 4}
    curves = own_curves(model, [5, 10, 40])
    assert_equals_twin(cq.explain_fitted(curves, X, Y, **options), curves)
    unlabelled = cq.explain_fitted(model, X, **options)

    def change(own, other):
        return np.trapezoid((own - other) ** 2, [5, 10, 40]) / 35

    assert_close(unlabelled.values, naive.importance(curves, X, loss=change, n_grid=4))
    assert cq.explain_fitted(model, X).settings["task"] == "regression"


def test_a_stream_equals_a_run_in_memory():
    model = ensemble.RandomSurvivalForest(3).fit(*TRAIN)
    X.assign(time=Y["time"], event=Y["event"]).to_parquet("rows.parquet")
    folder = cq.explain_dataset(model, "rows.parquet", "out", target=["time", "event"], reference=X)
    exp = cq.explain_fitted(model, X, Y)
    assert_close(pd.read_parquet(folder).iloc[:, 1:], exp.values)
    assert_close(cq.load(folder / "_sample.clique").effects, exp.effects)


def test_the_command_and_the_plots_speak_of_survival(capsys):
    X.assign(days=Y["time"], died=Y["event"] * 1).to_csv("data.csv", index=False)
    assert (
        main(
            [
                "explain",
                "data.csv",
                "--target",
                "days",
                "--event",
                "died",
                "--preset",
                "linear",
                "--out",
                "out",
            ]
        )
        == 0
    )
    printed = capsys.readouterr().out
    assert all(words in printed for words in ("concordance", "lowers the mean survival time"))
    assert main(["show", "out", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["task"] == "survival"
    assert list(pd.read_csv("out/effects.csv"))[:5] == ["row", "days", "died", "prediction", "loss"]
    exp = cq.load("out/explanation.clique")
    assert "censored at" in cq.plot.row(exp, int(Y["event"].argmin())).get_title("left").replace(
        "\n", " "
    )
    assert [t.get_text() for t in cq.plot.heatmap(exp).get_xticklabels()] == ["censored", "event"]


class NeverFitted(linear.CoxPHSurvivalAnalysis):
    def fit(self, X, y):
        raise AssertionError


TIME, EVENT = Y["time"], Y["event"]


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (np.c_[TIME, 0 * EVENT], {}, "no event"),
        (np.c_[EVENT, TIME], {}, "Put the time first"),
        (np.c_[TIME, EVENT + 1], {}, "Recode it"),
        (np.c_[TIME - 5, EVENT], {}, "cannot be negative"),
        (TIME, {}, "needs the event"),
        (Y, {"loss": ("integrated_brier", [5, 500])}, "beyond the follow-up"),
        (Y, {"loss": ("integrated_brier", [40, 5])}, "rising order"),
        (np.c_[TIME, np.arange(120) == 0], {}, "would train on no event"),
        (Y, {"loss": "absolute_error"}, "cannot judge censored"),
        (Y, {"offset": TIME}, "offset works with"),
        (Y, {"output": 3}, "output does not apply"),
        (Y, {"cv": "oob"}, "cv='oob' needs"),
    ],
)
def test_bad_targets_and_options_are_refused_before_any_fit(y, options, message):
    with pytest.raises(ValueError, match=message):
        cq.explain(NeverFitted(), X, y, **options)


def test_a_model_that_ignores_censoring_is_refused():
    with pytest.raises(TypeError, match="ignores censoring"):
        cq.explain(Ridge(), X, Y)


def test_a_weight_counts_in_the_baseline_as_repeated_rows_do():
    weights = np.arange(120) % 3
    rows = np.repeat(np.arange(120), weights)
    explain = partial(cq.explain_fitted, lambda X: X.age, loss=("integrated_brier", [5, 10, 40]))
    weighted = explain(X, Y, sample_weight=weights)
    repeated = explain(X.iloc[rows].reset_index(drop=True), Y[rows])
    assert_close(weighted.predictions[rows], repeated.predictions, 1e-5)


def test_a_torch_module_gives_a_risk_score():
    torch = needs("torch")
    module = torch.nn.Sequential(torch.nn.Linear(3, 1), torch.nn.Dropout()).double()
    slopes = module[0].weight.detach().numpy()[0]
    expected = cq.explain_fitted(lambda rows: rows @ slopes, X, Y, n_grid=4)
    assert_close(cq.explain_fitted(module, X, Y, n_grid=4).values, expected.values, 1e-5)


def test_a_function_s_curves_need_their_times():
    model = linear.CoxPHSurvivalAnalysis().fit(*TRAIN)
    with pytest.raises(ValueError, match="name their 20 times"):
        cq.explain_fitted(own_curves(model, np.arange(2, 22)), X, Y)
    with pytest.raises(ValueError, match="pass the model itself"):
        cq.explain_fitted(model.predict_survival_function, X, Y)


def test_an_event_at_time_zero_stays_an_event():
    xgboost = needs("xgboost")
    y = np.c_[TIME - 1, EVENT]
    assert EVENT[TIME == 1].any()
    cox = xgboost.XGBRegressor(objective="survival:cox", n_estimators=5)
    at_zero, later = (cq.cross_fit(cox, X, labels).models[0].predict(X) for labels in (y, Y))
    assert_close(at_zero, later)
    with pytest.raises(ValueError, match="events are at time 0"):
        cq.explain(xgboost.XGBRegressor(objective="survival:aft"), X, y)


@pytest.mark.parametrize("objective", ["survival:cox", "survival:aft"])
def test_a_search_does_not_score_times_as_a_regression(objective):
    search = GridSearchCV(needs("xgboost").XGBRegressor(objective=objective), {"max_depth": [1]})
    with pytest.raises(ValueError, match="as a regression"):
        cq.explain(search, X, Y)


def test_catboost_s_failure_time_model_is_fitted_on_stratified_folds():
    model = needs("catboost").CatBoostRegressor(iterations=50, loss_function="SurvivalAft")
    exp = cq.explain(model, X, Y, cv=StratifiedKFold(2), n_grid=4)
    assert exp.summary().direction["age"] == "down"
    assert np.ptp(np.bincount(exp.fold, EVENT)) <= 1


def test_times_and_events_that_were_read_as_quantities_get_a_note():
    with pytest.warns(cq.CliqueWarning, match="pass task='survival'"):
        cq.explain("linear", X, np.c_[TIME, EVENT], grid="midpoint", n_grid=4)


def test_events_may_be_yes_and_no():
    y = pd.DataFrame({"days": TIME, "died": np.where(EVENT, "Yes", "no")})
    exp = cq.explain("linear", X, y, task="survival", n_grid=3)
    assert_close(exp.values, cq.explain("linear", X, Y, n_grid=3).values)
    assert "censored" in cq.plot.row(exp, int(EVENT.argmin())).get_title("left")


def test_a_fitted_model_without_its_own_baseline_gets_one():
    exp = cq.explain_fitted(linear.CoxnetSurvivalAnalysis().fit(*TRAIN), X, Y)
    assert exp.settings["loss_score"]["skill"] > 0.1


@pytest.mark.parametrize("far", [200, 1e6])
def test_a_score_far_out_does_not_bound_the_slope(far):
    """The row is the first to die, so the fit is that of the other rows."""
    y = Y.copy()
    y[0] = (True, 0.5)
    options = {"loss": ("integrated_brier", [5, 10, 40]), "n_grid": 3, "reference": X}
    rows = X.copy()
    rows.loc[0, "age"] = far
    exp = cq.explain_fitted(lambda rows: rows.age, rows, y, **options)
    cox = linear.CoxPHSurvivalAnalysis().fit(X[["age"]][1:], y[1:])
    assert_close(exp.predictions[1:], own_curves(cox, [5, 10, 40])(X[["age"]][1:]), 1e-4)


def test_a_score_that_orders_all_times_gives_sharp_curves():
    rows = X.assign(age=-np.arange(1.0, 121))
    y = util.Surv.from_arrays(np.ones(120, dtype=bool), -rows.age)
    exp = cq.explain_fitted(lambda rows: rows.age, rows, y, n_grid=3)
    assert exp.baseline_loss.mean() < 0.003


def test_an_aft_booster_is_trained_with_all_its_settings():
    xgboost = needs("xgboost")
    rows = X.assign(noise=np.arange(120) % 5, age=np.digitize(X.age, [-1, 0, 1]) * 3 % 4).to_numpy()
    columns = {"feature_types": ["c", "q", "c"], "feature_weights": [9, 1, 3]}
    params = {"objective": "survival:aft", "colsample_bynode": 0.4, "random_state": 0}

    def slowing():
        return [xgboost.callback.LearningRateScheduler(lambda k: 0.5 / (1 + k))]

    model = xgboost.XGBRegressor(n_estimators=6, callbacks=slowing(), **columns, **params)
    ours = cq.cross_fit(model, rows, Y, cv=2, refit=True).final_model
    upper = np.where(EVENT, TIME, np.inf)
    matrix = xgboost.DMatrix(rows, label_lower_bound=TIME, label_upper_bound=upper, **columns)
    theirs = xgboost.train(params, matrix, 6, callbacks=slowing())
    assert_close(ours.predict(rows), theirs.predict(matrix), 1e-6)
