"""A fold's model is the caller's model, and is scored with what it was fitted with."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.ensemble import BaggingRegressor
from sklearn.linear_model import PoissonRegressor, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cliqueml as cq
from tests import naive
from tests.samples import assert_close, needs

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 3))
YEARS = np.log(RNG.uniform(0.2, 3, 200))
DAYS = YEARS + np.log(365)
COUNTS = RNG.poisson(np.exp(0.6 * X[:, 0] + YEARS))
TRAIN, TEST = np.arange(140), np.arange(140, 200)
QUICK = {"n_grid": 3, "engine": "predict"}
explain = partial(cq.explain, cv=[(TRAIN, TEST)], **QUICK)


class Glm(RegressorMixin, BaseEstimator):
    """Has the signatures of glum's model."""

    def fit(self, X, y, sample_weight=None, offset=None):
        exposure = np.exp(offset)
        self.inner_ = PoissonRegressor(alpha=0).fit(X, y / exposure, exposure)
        return self

    def predict(self, X, sample_weight=None, offset=None):
        return self.inner_.predict(X) * (1 if offset is None else np.exp(offset))


class Gam(Glm):
    def fit(self, X, y, exposure=None):
        return super().fit(X, y, offset=np.log(exposure))

    def predict(self, X, exposure=None):
        return super().predict(X) * (1 if exposure is None else exposure)


class Strict(Glm):
    def predict(self, X, offset):
        return super().predict(X, offset=offset)


class Unfittable(Glm):
    def fit(self, X, y, **params):
        pytest.fail("it was fitted")


def in_pipeline(model):
    return make_pipeline(StandardScaler(), model)


@pytest.mark.parametrize(
    ("model", "fit_params"),
    [
        (Glm(), {"offset": YEARS, "sample_weight": np.ones(200)}),
        (Gam(), {"exposure": np.exp(YEARS)}),
        (Strict(), {"offset": YEARS}),
        (in_pipeline(Glm()), {"glm__offset": YEARS}),
        (in_pipeline(Strict()), {"strict__offset": YEARS}),
    ],
)
def test_an_offset_goes_to_any_model_s_fit_and_predict(model, fit_params):
    final = cq.cross_fit(model, X[TRAIN], COUNTS[TRAIN], offset=YEARS[TRAIN], refit=True, cv=2)
    final = final.final_model
    own = Glm().fit(X[TRAIN], COUNTS[TRAIN], offset=YEARS[TRAIN])

    def twin(rows):
        return own.predict(rows, offset=np.resize(YEARS[TEST], len(rows)))

    values = naive.importance(twin, X[TEST], COUNTS[TEST], reference=X, n_grid=3)
    rows = (X[TEST], COUNTS[TEST])
    explainer = pickle.loads(pickle.dumps(cq.Explainer(final, X, n_grid=3)))
    runs = [
        explain(model, X, COUNTS, offset=YEARS)[TEST],
        explain(model, X, COUNTS, fit_params=fit_params)[TEST],
        cq.explain_fitted(final, *rows, offset=YEARS[TEST], reference=X, n_grid=3),
        explainer.explain(*rows, offset=YEARS[TEST]),
    ]
    for exp in runs:
        assert_close(exp.predictions, twin(X[TEST]), 1e-3)
        assert_close(exp.values, values, 1e-3)
    assert_close(explainer.effects(X[140], offset=YEARS[140]), runs[2].effects[:1])


def test_a_stream_takes_a_model_s_own_offset():
    frame = pd.DataFrame(X, columns=list("abc"))
    model = Strict().fit(frame, COUNTS, offset=YEARS)
    frame.assign(y=COUNTS, years=YEARS).to_parquet("rows.parquet")
    options = {"target": "y", "offset": "years", "reference": frame, "n_grid": 3}
    folder = cq.explain_dataset(model, "rows.parquet", "out", **options)
    exp = cq.explain_fitted(model, frame, COUNTS, offset=YEARS, n_grid=3)
    assert_close(pd.read_parquet(folder).iloc[:, 1:], exp.values)


def test_a_classifier_s_own_link_is_found():
    class Probit(ClassifierMixin, BaseEstimator):
        def fit(self, X, y, offset=0):
            self.classes_ = np.unique(y)
            return self

        def predict_proba(self, X, offset=0):
            return special.ndtr((X[:, 0] + offset)[:, None] * [-1, 1])

        def predict(self, X, offset=0):
            return self.classes_[self.predict_proba(X, offset).argmax(axis=1)]

    exp = explain(Probit(), X, COUNTS > 1, offset=YEARS)[TEST]
    assert_close(exp.predictions[:, 1], special.ndtr(X[:, 0] + YEARS)[TEST])


def test_an_offset_that_follows_no_link_or_is_left_out_is_refused():
    class Doubles(Glm):
        def predict(self, X, offset):
            return super().predict(X, offset=2 * offset)

    model = Doubles().fit(X, COUNTS, offset=YEARS)
    with pytest.raises(ValueError, match="otherwise than on any"):
        cq.explain_fitted(model, X, COUNTS, offset=YEARS)
    with pytest.raises(ValueError, match="Pass offset="):
        cq.explain_fitted(model, X, COUNTS)


class Mixed(Unfittable):
    def predict(self, X, clusters=None): ...


class ByCluster(TransformerMixin, Unfittable):
    def transform(self, X, clusters=None): ...


@pytest.mark.parametrize(
    ("model", "key"),
    [
        (Mixed(), "clusters"),
        (Mixed(), "offset"),
        (Unfittable(), "exposure"),
        (in_pipeline(Mixed()), "mixed__clusters"),
        (make_pipeline(ByCluster(), Ridge()), "bycluster__clusters"),
        (BaggingRegressor(Unfittable()), "offset"),
        (GridSearchCV(Unfittable(), {}), "offset"),
    ],
)
def test_an_argument_that_predict_would_miss_is_refused_before_fitting(model, key):
    with pytest.raises(ValueError, match="offset="):
        cq.explain(model, X, COUNTS, fit_params={key: DAYS})


LIGHT = {"n_estimators": 8, "verbose": -1, "n_jobs": 1}
BOOSTERS = [
    ("lightgbm", "LGBMRegressor", {"objective": "poisson", **LIGHT}),
    ("lightgbm", "LGBMRegressor", {"objective": "tweedie", "linear_tree": True, **LIGHT}),
    ("lightgbm", "LGBMRegressor", LIGHT),
    ("lightgbm", "LGBMClassifier", LIGHT),
    ("xgboost", "XGBRegressor", {"objective": "count:poisson", "n_estimators": 8}),
    ("xgboost", "XGBRegressor", {"booster": "dart", "rate_drop": 0.5, "n_estimators": 8}),
    ("xgboost", "XGBRegressor", {"booster": "gblinear", "n_estimators": 8}),
    ("xgboost", "XGBClassifier", {"n_estimators": 8}),
    ("catboost", "CatBoostRegressor", {"loss_function": "Poisson", "iterations": 8}),
    ("catboost", "CatBoostClassifier", {"iterations": 8}),
]


@pytest.mark.parametrize(("library", "kind", "params"), BOOSTERS)
def test_the_unit_of_exposure_does_not_matter_to_a_booster(library, kind, params):
    model = in_pipeline(getattr(needs(library), kind)(**params))
    y = np.where(COUNTS > 1, "many", "few") if "Classifier" in kind else COUNTS
    years = explain(model, X, y, offset=YEARS)
    folds = cq.cross_fit(model, X, y, offset=DAYS, cv=[(TRAIN, TEST)], refit=True)
    folds = pickle.loads(pickle.dumps(folds))
    assert_close(cq.explain(folds, X, y, **QUICK).values, years.values, 1e-3)
    final = cq.explain_fitted(folds.final_model, X, y, offset=DAYS, **QUICK)
    mean = np.mean(COUNTS > 1 if "Classifier" in kind else COUNTS)
    assert final.predictions.reshape(200, -1)[:, -1].mean() == pytest.approx(mean, rel=0.1)


@pytest.mark.parametrize("library", ["lightgbm", "xgboost", "catboost"])
def test_a_validation_set_starts_from_the_intercept_too(library):
    module = needs(library)
    held = (X[TEST], COUNTS[TEST])

    def scores(offset):
        if library == "lightgbm":
            model = module.LGBMRegressor(objective="poisson", **LIGHT)
            params = {"eval_X": held[0], "eval_y": held[1], "eval_init_score": [offset[TEST]]}
        elif library == "xgboost":
            model = module.XGBRegressor(objective="count:poisson", n_estimators=8)
            params = {"eval_set": [held], "verbose": False}
        else:
            model = module.CatBoostRegressor(8, loss_function="Poisson")
            params = {"eval_set": module.Pool(*held, baseline=offset[TEST])}
        folds = cq.cross_fit(model, X, COUNTS, offset=offset, fit_params=params, cv=2)
        *_, metrics = folds.models[1].evals_result_.values()
        return list(metrics.values())

    assert_close(scores(DAYS), scores(YEARS), 1e-4)


@pytest.mark.parametrize("wrap", [lambda model: model, in_pipeline])
@pytest.mark.parametrize("loss", ["Poisson", "Tweedie:variance_power=1.5", "Logloss"])
def test_catboost_s_plain_class_is_scored_as_its_estimators_are(loss, wrap):
    catboost = needs("catboost")
    params = {"loss_function": loss, "iterations": 8}
    kind = catboost.CatBoostClassifier if loss == "Logloss" else catboost.CatBoostRegressor
    y = (COUNTS > 1) * 1 if loss == "Logloss" else COUNTS
    expected = explain(wrap(kind(**params)), X, y)[TEST]
    plain = wrap(catboost.CatBoost(params))
    assert_close(explain(plain, X, y)[TEST].values, expected.values)
    (fitted,) = cq.cross_fit(plain, X, y, cv=[(TRAIN, TEST)]).models
    exp = cq.explain_fitted(fitted, X[TEST], y[TEST], reference=X, **QUICK)
    assert_close(exp.values, expected.values)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("family", "link"),
    [
        ("NegativeBinomial", "NegativeBinomial"),
        ("Gamma", "InversePower"),
        ("Binomial", "LogLog"),
        ("Binomial", "Cauchy"),
    ],
)
def test_a_glm_takes_its_offset_as_statsmodels_does(family, link):
    sm = needs("statsmodels.api")
    own = getattr(sm.families.links, link)()
    level = {"NegativeBinomial": -0.6, "Gamma": 0.6, "Binomial": 0}[family]
    design = np.column_stack([np.ones(200), X])
    offset = 0.1 * YEARS + 2 * level
    mean = own.inverse(0.1 * X[:, 0] + offset - level)
    rng = np.random.default_rng(1)
    y = (rng.random(200) < mean) * 1 if family == "Binomial" else rng.gamma(50, mean / 50)
    glm = sm.GLM(y, design, getattr(sm.families, family)(own), offset=offset)
    glm = glm.fit(start_params=[-level, 0.1, 0, 0])
    exp = cq.explain_fitted(glm, design, y, offset=offset, task="regression", n_grid=3)

    def twin(rows):
        return glm.predict(rows, offset=np.resize(offset, len(rows)))

    assert_close(exp.predictions, glm.fittedvalues)
    assert_close(exp.values, naive.importance(twin, design, y, n_grid=3))
    null = sm.GLM(y, design[:, :1], glm.family, offset=offset).fit(start_params=[-level])
    baseline = np.mean((y - null.fittedvalues) ** 2)
    assert exp.settings["loss_score"]["baseline"] == pytest.approx(baseline, rel=0.02)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["NegativeBinomialP", "GeneralizedPoisson"])
def test_a_count_model_s_training_exposure_is_not_added_to_other_rows(kind):
    model = getattr(needs("statsmodels.api"), kind)(COUNTS, X, exposure=np.exp(YEARS)).fit(disp=0)
    exp = cq.explain_fitted(model, X[TEST], COUNTS[TEST], offset=YEARS[TEST], n_grid=3)
    assert_close(exp.predictions, model.predict()[TEST])


class Terms:
    """As pyGAM's list of terms, it has `get_params`, which leaves the terms out."""

    def __init__(self, *columns):
        self._columns = list(columns)

    def get_params(self, deep=False):
        return {}


class Additive(RegressorMixin, BaseEstimator):
    def __init__(self, terms):
        self.terms = terms

    def _design(self, X):
        return X * np.isin(np.arange(3), self.terms._columns)

    def fit(self, X, y):
        self.inner_ = Ridge().fit(self._design(X), y)
        return self

    def predict(self, X):
        return self.inner_.predict(self._design(X))


@pytest.mark.parametrize("wrap", [lambda model: model, in_pipeline])
def test_a_copy_keeps_a_parameter_that_clone_would_empty(wrap):
    expected = explain(wrap(Ridge()), X, COUNTS).values
    model = wrap(Additive(Terms(0, 1, 2)))
    assert_close(explain(model, X, COUNTS).values, expected)
    assert_close(explain(model.fit(X, COUNTS), X, COUNTS).values, expected)


def test_a_fit_under_plain_names_is_no_lost_setting():
    class Plain(RegressorMixin, BaseEstimator):
        def __init__(self):
            self.is_fitted = False

        def fit(self, X, y, sample_weight=None):
            self.inner = Ridge().fit(X, y)
            self.is_fitted = True
            return self

        def predict(self, X):
            return self.inner.predict(X)

    with sklearn.config_context(enable_metadata_routing=True):
        routed = Plain().set_fit_request(sample_weight=True)
    for model in (Plain().fit(X, COUNTS), routed):
        assert_close(explain(model, X, COUNTS).values, explain(Ridge(), X, COUNTS).values)


class WithOptions(Unfittable):
    def __init__(self, **options):
        self.options = options
        self.token = np.random.default_rng().random()


@pytest.mark.parametrize(
    ("model", "lost"),
    [
        (BaggingRegressor(Additive(Terms(0))), "terms"),
        (GridSearchCV(Additive(Terms()), {"terms": [Terms(0)]}), "param_grid"),
        (WithOptions(depth=3), "options"),
        (in_pipeline(WithOptions(depth=3)), "options"),
        (Glm.fit(WithOptions(depth=3), X, COUNTS, offset=YEARS), "options"),
    ],
)
def test_a_model_whose_copy_differs_is_refused_before_fitting(model, lost):
    with pytest.raises(TypeError, match=f"a copy loses its '{lost}'\\."):
        cq.explain(model, X, COUNTS)
