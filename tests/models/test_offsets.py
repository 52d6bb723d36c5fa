"""An offset enters the fit and the scores as each library's own argument does."""

from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import optimize, special
from sklearn import ensemble, linear_model, model_selection
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cliqueml as cq
from cliqueml._cli import main
from tests import naive
from tests.samples import assert_close, needs, numbers

X, RATE = numbers("positive", n=200)
OFFSET = np.random.default_rng(1).normal(1, 0.8, 200)
COUNTS = np.random.default_rng(2).poisson(RATE * np.exp(OFFSET))
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(exposure=OFFSET, claims=COUNTS)


def lightgbm(binary):
    module = needs("lightgbm")
    model = module.LGBMClassifier() if binary else module.LGBMRegressor(objective="poisson")
    link = special.expit if binary else np.exp
    model.set_params(n_estimators=8, verbose=-1, random_state=0)
    return model, "init_score", lambda m, X, o: link(m.predict(X, raw_score=True) + o)


def xgboost(binary):
    module = needs("xgboost")
    model = module.XGBClassifier() if binary else module.XGBRegressor(objective="count:poisson")
    link = special.expit if binary else np.exp
    model.set_params(n_estimators=8, random_state=0)
    return (
        model,
        "base_margin",
        lambda m, X, o: link(m.predict(X, base_margin=o, output_margin=True)),
    )


def catboost(binary):
    module = needs("catboost")
    params = {"iterations": 8, "verbose": 0, "allow_writing_files": False, "random_seed": 0}
    model = (
        module.CatBoostClassifier(**params)
        if binary
        else module.CatBoostRegressor(loss_function="Poisson", **params)
    )
    link = special.expit if binary else np.exp
    return (
        model,
        "baseline",
        lambda m, X, o: link(m.predict(module.Pool(X, baseline=o), "RawFormulaVal")),
    )


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("library", [lightgbm, xgboost, catboost])
def test_a_booster_is_fitted_and_scored_with_its_offset(library, binary):
    model, argument, predict = library(binary)
    y = (COUNTS > 3).astype(int) if binary else COUNTS
    train, test = np.arange(140), np.arange(140, 200)
    link = special.expit if binary else np.exp
    start = OFFSET + optimize.brentq(lambda c: (link(OFFSET + c) - y)[train].sum(), -9, 9)
    own = clone(model).fit(X[train], y[train], **{argument: start[train]})

    def twin(rows):
        return predict(own, rows, np.resize(start[test], len(rows)))

    options = {"loss": "squared_error" if binary else "poisson", "n_grid": 5}
    values, effects = (
        naive.importance(twin, X[test], y[test], reference=X, what=what, **options)
        for what in ("values", "effects")
    )
    given = {"cv": [(train, test)], **options}
    runs = [
        cq.explain(model, X, y, offset=OFFSET, engine="trees", **given)[test],
        cq.explain(model, X, y, fit_params={argument: OFFSET}, engine="predict", **given)[test],
        cq.explain_fitted(own, X[test], y[test], offset=start[test], reference=X, **options),
    ]
    for exp in runs:
        assert_close(exp.values, values, 1e-4)
        assert_close(exp.effects, effects, 1e-4)
        assert_close(exp.predictions.reshape(60, -1)[:, -1], twin(X[test]), 1e-5)
    (ours,) = cq.cross_fit(model, X, y, offset=OFFSET, cv=[(train, test)]).models
    assert_close(predict(ours, X[test], OFFSET[test]), twin(X[test]), 1e-5)


@pytest.mark.parametrize("power", [0, 1, 1.5])
def test_a_glm_gets_the_fit_that_statsmodels_gives(power):
    sm = needs("statsmodels.api")
    family = sm.families.Tweedie(var_power=power) if power else sm.families.Gaussian()
    design = sm.add_constant(X)
    glm = sm.GLM(COUNTS, design, family, offset=OFFSET).fit()
    model = linear_model.TweedieRegressor(power=power, alpha=0, tol=1e-10, solver="newton-cholesky")
    final = cq.cross_fit(
        make_pipeline(StandardScaler(), model), X, COUNTS, offset=OFFSET, refit=True
    ).final_model
    ours = cq.explain_fitted(final, X, COUNTS, offset=OFFSET)
    theirs = cq.explain_fitted(glm, design, COUNTS, offset=OFFSET, task="regression")
    assert_close(ours.predictions, glm.fittedvalues, 1e-6)
    assert_close(ours.values, theirs.values[:, 1:], 1e-5)
    with pytest.raises(ValueError, match="Pass offset="):
        cq.explain_fitted(glm.predict, design, COUNTS)


def test_the_exposure_alone_is_no_skill():
    counts = np.random.default_rng(0).poisson(np.exp(OFFSET))
    exp = cq.explain("linear", X, counts, offset=OFFSET, loss="poisson")
    assert exp.settings["score"]["value"] > 0.5
    assert abs(exp.settings["loss_score"]["skill"]) < 0.1


def test_fold_models_remember_their_offset_also_out_of_bag():
    forest = ensemble.RandomForestRegressor(40, criterion="poisson", min_samples_leaf=8)
    folds = cq.cross_fit(forest, FRAME, "claims", offset="exposure", cv="oob")
    exp = cq.explain(folds, FRAME, "claims", loss="poisson")
    again = cq.explain(
        forest, FRAME, "claims", offset="exposure", cv="oob", loss="poisson", engine="predict"
    )
    assert exp.feature_names == list("abcd")
    assert_close(exp.values, again.values)
    with pytest.raises(ValueError, match="offset differs"):
        cq.explain(folds, FRAME, "claims", offset=OFFSET + 1)


def test_a_stream_and_the_command_take_an_offset():
    model = cq.cross_fit(
        linear_model.PoissonRegressor(), FRAME, "claims", offset="exposure", refit=True
    ).final_model
    options = {"offset": "exposure", "loss": "objective", "reference": FRAME}
    exp = cq.explain_fitted(model, FRAME, "claims", **options)
    FRAME.to_parquet("rows.parquet")
    folder = cq.explain_dataset(model, "rows.parquet", "out", target="claims", **options)
    assert_close(pd.read_parquet(folder).iloc[:, 1:], exp.values)
    joblib.dump(model, "m.pkl")
    line = "explain rows.parquet --target claims --offset exposure --model-file m.pkl --trust-model"
    assert (
        main(
            [
                *line.split(),
                *["--loss", "tweedie", "--loss-parameter", "1", "--sample-weight", "claims"],
            ]
        )
        == 0
    )
    assert_close(cq.load("cliqueml-results/explanation.clique").values, exp.values)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("boosting", {}, "takes from the loss"),
        (linear_model.Ridge(), {"loss": "poisson"}, "no log link"),
        (model_selection.GridSearchCV(linear_model.Ridge(), {}), {}, "without the offset"),
        (ensemble.BaggingRegressor(linear_model.Ridge()), {}, "not known for this Bagging"),
        (linear_model.Ridge(), {"fit_params": {"init_score": OFFSET}}, "second offset"),
    ],
)
def test_an_offset_that_could_be_misplaced_is_refused(model, options, message):
    with pytest.raises(ValueError, match=message):
        cq.explain(model, X, COUNTS, offset=OFFSET, **options)


def test_a_fitted_model_s_summary_takes_weights_and_groups():
    model = linear_model.Ridge().fit(X, RATE)
    plain = cq.explain_fitted(model, X, RATE)
    weighted = (
        cq.explain_fitted(model, X, RATE, sample_weight=COUNTS).summary()["mean"].sort_index()
    )
    assert_close(weighted, np.average(plain.values, axis=0, weights=COUNTS))
    rows = np.repeat(np.arange(200), 3)
    copies = cq.explain_fitted(model, X[rows], RATE[rows], groups=rows, reference=X)
    assert_close(copies.summary().ci_low, plain.summary().ci_low)


@pytest.mark.parametrize("loss", ["poisson", ("tweedie", 1.5)])
def test_the_linear_preset_does_not_depend_on_the_exposure_s_units(loss):
    per_head, per_million = (
        cq.explain("linear", X, COUNTS, loss=loss, offset=OFFSET + log_unit, n_grid=4)
        for log_unit in (np.log(1e6), 0)
    )
    assert_close(per_head.values, per_million.values, 1e-2)


def test_an_exposure_without_its_logarithm_is_refused():
    model = linear_model.PoissonRegressor().fit(X, COUNTS)
    for explain in (cq.explain, cq.explain_fitted):
        with pytest.raises(ValueError, match="logarithm of the exposure"):
            explain(model, X, COUNTS, offset=100 * np.exp(OFFSET))


@pytest.mark.parametrize(
    ("library", "kind", "params"),
    [
        ("catboost", "CatBoostRegressor", {"loss_function": "MultiQuantile:alpha=0.1,0.9"}),
        (
            "xgboost",
            "XGBRegressor",
            {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9]},
        ),
        ("lightgbm", "LGBMRegressor", {"boosting_type": "rf"}),
    ],
)
def test_a_booster_that_cannot_fit_an_offset_is_refused(library, kind, params):
    with pytest.raises(ValueError, match=r"one offset for several|takes no offset"):
        cq.explain(getattr(needs(library), kind)(**params), X, COUNTS, offset=OFFSET)


@pytest.mark.parametrize("engine", ["auto", "predict"])
def test_a_probability_that_rounds_to_one_is_not_shifted(engine):
    y = np.median(COUNTS) < COUNTS
    model = needs("xgboost").XGBClassifier(n_estimators=150, min_child_weight=0, max_depth=2)
    model.fit(X, y, base_margin=OFFSET - 20)
    with pytest.raises(ValueError, match="Centre the offset"):
        cq.explain_fitted(model, X, y, offset=OFFSET - 20, engine=engine, n_grid=3)


@pytest.mark.parametrize("link", ["CLogLog", "Probit"])
def test_a_binomial_glm_takes_its_offset_on_its_own_link(link):
    sm = needs("statsmodels.api")
    y = (np.median(COUNTS) < COUNTS) * 1
    family = sm.families.Binomial(getattr(sm.families.links, link)())
    glm = sm.GLM(y, X, family, offset=OFFSET - 1).fit()
    exp = cq.explain_fitted(glm, X, y, offset=OFFSET - 1, n_grid=3)
    assert_close(exp.predictions[:, 1], glm.fittedvalues, 1e-6)


def test_weights_in_fit_params_go_with_an_offset():
    weights = np.arange(200) % 3 + 1.0
    fit = partial(cq.cross_fit, linear_model.PoissonRegressor(), X, COUNTS, offset=OFFSET)
    theirs = fit(fit_params={"sample_weight": weights})
    assert_close(theirs.models[0].coef_, fit(sample_weight=weights).models[0].coef_)


def test_an_offset_is_routed_with_other_metadata():
    booster = lightgbm(False)[0]
    expected = cq.explain(booster, X, COUNTS, offset=OFFSET, sample_weight=RATE, n_grid=3)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(booster.set_fit_request(init_score=True, sample_weight=True))
        params = {"init_score": OFFSET, "sample_weight": RATE}
        routed = cq.explain(pipeline, X, COUNTS, fit_params=params, n_grid=3)
    assert_close(routed.values, expected.values)


def test_another_model_s_baseline_argument_is_its_own():
    class WithBaseline(linear_model.Ridge):
        def fit(self, X, y, baseline):
            return super().fit(X, y - baseline)

    folds = cq.cross_fit(WithBaseline(), X, COUNTS, fit_params={"baseline": 1000})
    assert folds.models[0].predict(X).mean() < -900


def test_few_counts_with_an_offset_are_no_classes():
    exp = cq.explain("linear", X, np.minimum(COUNTS, 3), offset=OFFSET, loss="squared_error")
    assert exp.settings["task"] == "regression"
