"""An offset enters the fit and the scores as each library's own argument does."""

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import special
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
    own = clone(model).fit(X[train], y[train], **{argument: OFFSET[train]})

    def twin(rows):
        return predict(own, rows, np.resize(OFFSET[test], len(rows)))

    options = {"loss": "squared_error" if binary else "poisson", "n_grid": 5}
    values, effects = (
        naive.importance(twin, X[test], y[test], reference=X, what=what, **options)
        for what in ("values", "effects")
    )
    given = {"cv": [(train, test)], **options}
    runs = [
        cq.explain(model, X, y, offset=OFFSET, engine="trees", **given)[test],
        cq.explain(model, X, y, fit_params={argument: OFFSET}, engine="predict", **given)[test],
        cq.explain_fitted(own, X[test], y[test], offset=OFFSET[test], reference=X, **options),
    ]
    for exp in runs:
        assert_close(exp.values, values, 1e-4)
        assert_close(exp.effects, effects, 1e-4)
        assert_close(exp.predictions.reshape(60, -1)[:, -1], twin(X[test]), 1e-5)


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
            [*line.split(), *["--loss", "tweedie", "--loss-parameter", "1", "--weights", "claims"]]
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
