"""A model that we do not know gives the right values, or is refused, at every entry point."""

import io
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import cliqueml as cq
from tests import naive
from tests.samples import Recorder, assert_close, needs

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(60, 3)), columns=list("abc"), index=RNG.permutation(60))
BY_LABEL = pd.Series(RNG.normal(size=1000))


def truth(rows):
    return 3 * rows.a + rows.b


Y = truth(X).to_numpy() + 0.1 * RNG.normal(size=60)
EXPECTED = naive.importance(lambda rows: truth(rows).to_numpy(), X, Y)


class Fixed(RegressorMixin, BaseEstimator):
    def __init__(self, function):
        self.function = function

    def fit(self, X, y):
        return self

    def predict(self, X):
        return self.function(X)


class ByPosition:
    """Takes columns in the order a, b, c, whatever its attributes say."""

    def __init__(self, **attributes):
        vars(self).update(attributes)

    def predict(self, rows):
        return np.asarray(rows) @ [3, 1, 0]


def streamed(model, rows, **options):
    rows.assign(y=Y).reset_index(drop=True).to_parquet("rows.parquet")
    folder = cq.explain_dataset(model, "rows.parquet", "out", target="y", **options)
    return pd.read_parquet(folder)[list(rows)].to_numpy()


ENTRIES = {
    "explain": lambda model, rows: cq.explain(Fixed(model), rows, Y, cv=2).values,
    "explain_fitted": lambda model, rows: cq.explain_fitted(model, rows, Y).values,
    "Explainer": lambda model, rows: cq.Explainer(model, rows).explain(rows, Y).values,
    "stream": streamed,
    "stream on a reference": lambda model, rows: streamed(model, rows, reference=rows),
}


def noise(rows, seed=None):
    return np.random.default_rng(seed).normal(size=len(rows))


def standardised(rows):
    return (rows - rows.mean()) / rows.std()


#: Each function, and the words of its refusal or else how near its values are to the truth's.
CASES = {
    "standardises": (lambda rows: truth(standardised(rows)), "other rows"),
    "standardises, with noise": (
        lambda rows: truth(standardised(rows)) + 0.3 * noise(rows),
        "other rows",
    ),
    "ranks": (lambda rows: rows.a.rank(pct=True), "other rows"),
    "shifts": (lambda rows: rows.a + rows.b.shift(fill_value=0), "other rows"),
    "sums": (lambda rows: rows.a.cumsum(), "other rows"),
    "sorts, without labels": (lambda rows: truth(rows.sort_values("c")).to_numpy(), "other rows"),
    "counts places": (lambda rows: rows.a + np.arange(len(rows)), "its place"),
    "counts rows": (lambda rows: rows.a / len(rows), "its place"),
    "reads the index": (lambda rows: rows.a + BY_LABEL[rows.index % 1000].to_numpy(), "its place"),
    "sorts, with labels": (lambda rows: truth(rows.sort_values("c")), 1e-9),
    "sorts its labels": (lambda rows: truth(rows).sort_index(), 1e-9),
    "groups": (lambda rows: pd.concat(dict(list(truth(rows).groupby(rows.c > 0)))), 1e-9),
    "numbers its output": (lambda rows: pd.Series(truth(rows).to_numpy()), 1e-9),
    "has labels of its own": (lambda rows: truth(rows).set_axis(rows.c.argsort()), 1e-9),
    "rounds by batch size": (lambda rows: truth(rows) * (1 + len(rows) % 7 * 1e-7), 1e-4),
    "is random": (lambda rows: truth(rows) + 0.1 * noise(rows), 0.1),
    "is random from one seed": (lambda rows: truth(rows) + 0.1 * noise(rows, 0), 0.1),
}


@pytest.mark.parametrize("entry", ENTRIES)
@pytest.mark.parametrize("case", CASES)
def test_a_row_s_output_is_its_own_or_the_model_is_refused(case, entry):
    function, outcome = CASES[case]
    if isinstance(outcome, str):
        with pytest.raises(ValueError, match=outcome):
            ENTRIES[entry](function, X)
    else:
        assert_close(ENTRIES[entry](function, X), EXPECTED, outcome)


@pytest.mark.parametrize("index", [[5] * 60, pd.MultiIndex.from_product([range(30), ["b", "a"]])])
def test_an_output_is_aligned_whatever_the_labels_of_the_rows(index):
    exp = cq.explain_fitted(CASES["sorts, with labels"][0], X.set_axis(index), Y)
    assert_close(exp.values, EXPECTED)


def test_a_risk_score_is_aligned_and_probed():
    outcomes = pd.DataFrame({"time": np.exp(-Y / 3), "event": X.c.to_numpy() > -1})

    def values(function):
        return cq.explain_fitted(function, X, outcomes.to_numpy(float), task="survival").values

    assert_close(values(CASES["sorts, with labels"][0]), values(truth))
    with pytest.raises(ValueError, match="other rows"):
        values(CASES["standardises"][0])


@pytest.mark.parametrize(
    "run",
    [
        lambda centre: cq.explain_fitted(lambda rows: truth(centre(rows)), X[:1], reference=X),
        lambda centre: cq.curves(lambda rows: truth(centre(rows)), X, "a"),
        lambda centre: cq.explain(
            make_pipeline(FunctionTransformer(centre), LinearRegression()), X, Y
        ),
        lambda centre: cq.explain(
            make_pipeline(FunctionTransformer(centre), RandomForestRegressor(9)), X, Y, cv="oob"
        ),
    ],
    ids=["one row", "curves", "pipeline", "out of bag"],
)
def test_the_other_runs_are_probed_too(run):
    with pytest.raises(ValueError, match="other rows"):
        run(lambda rows: rows - rows.mean())


def test_gaps_and_codes_must_not_come_from_the_batch():
    rows = X.assign(b=X.b.mask(X.index == 7), c=np.where(X.c > 0, "clay", "sand"))
    with pytest.raises(ValueError, match="other rows"):
        cq.explain_fitted(lambda rows: rows.a + rows.b.fillna(rows.b.mean()), rows)
    with pytest.raises(ValueError, match="other rows"):
        cq.explain_fitted(lambda rows: rows.a + rows.c.astype("category").cat.codes, rows)


def test_batch_norm_in_a_function_needs_eval_mode():
    torch = needs("torch")
    module = torch.nn.BatchNorm1d(3, momentum=0).double()

    def function(rows):
        return module(torch.tensor(rows.to_numpy())).detach().numpy() @ [3, 1, 0]

    with pytest.raises(ValueError, match="eval mode"):
        cq.explain_fitted(function, X, Y)
    module.eval()
    assert_close(cq.explain_fitted(function, X, Y).values, EXPECTED, 1e-4)


def test_a_request_is_not_probed():
    model = Recorder(truth)
    explainer = cq.Explainer(model, X)
    model.batches.clear()
    explainer.effects(X[:1])
    explainer.curves(X[:1], "a")
    explainer.explain(X[:1], Y[:1])
    assert max(map(len, model.batches)) <= 25


def without_data(result):
    assert len(result.params) == 3  # statsmodels keeps the names only once they have been read.
    file = io.BytesIO()
    result.save(file, remove_data=True)
    file.seek(0)
    return type(result).load(file)


NAMED = {
    "terms": lambda: ByPosition(term_names_=list("abc"), feature_names_=["a", "b[0]", "c"]),
    "dtypes": lambda: ByPosition(feature_dtypes_=X.dtypes.to_dict()),
    "coefficients": lambda: ByPosition(coef_=pd.Series(0, ["intercept", "a", "b", "c"])),
    "statsmodels": lambda: without_data(needs("statsmodels.api").OLS(truth(X), X).fit()),
}


@pytest.mark.parametrize("entry", list(ENTRIES)[1:])
@pytest.mark.parametrize("kind", NAMED)
def test_columns_go_by_name_wherever_the_model_keeps_them(kind, entry):
    assert_close(ENTRIES[entry](NAMED[kind](), X[list("cba")])[:, ::-1], EXPECTED)


@pytest.mark.parametrize("entry", list(ENTRIES)[1:])
def test_names_that_a_model_made_up_are_not_demanded(entry):
    model = ByPosition(feature_names_in_=["feature_0000", "feature_0001", "feature_0002"])
    assert_close(ENTRIES[entry](model, X), EXPECTED)


def test_statsmodels_without_data_may_have_had_an_array_or_columns_named_like_one():
    OLS = needs("statsmodels.api").OLS
    model = without_data(OLS(truth(X), X.to_numpy()).fit())
    assert_close(cq.explain_fitted(model, X, Y).values, EXPECTED)
    rows = X.set_axis(["x1", "x2", "x3"], axis=1)
    model = without_data(OLS(truth(X), rows).fit())
    assert_close(cq.explain_fitted(model, rows.iloc[:, ::-1], Y).values[:, ::-1], EXPECTED)


def test_a_list_of_all_the_inputs_leaves_out_other_columns_and_demands_its_own():
    model = ByPosition(feature_names_=list("abc"), n_features_in_=3)
    assert_close(cq.explain_fitted(model, X.assign(z=X.a)[list("zabc")], Y).values, EXPECTED)
    with pytest.raises(ValueError, match="lacks: 'b'"):
        cq.explain_fitted(model, X.set_axis(list("cza"), axis=1), Y)
    model = ByPosition(feature_names_=["a", "b", "log(c)"], n_features_in_=3)
    assert_close(cq.explain_fitted(model, X, Y).values, EXPECTED)


def test_what_a_model_makes_of_a_date_is_not_demanded():
    model = Fixed(truth)
    model.feature_names_in_ = ["a", "b", "c", "day", "month_day"]
    rows = X.assign(day=pd.date_range("2024-01-01", periods=60))
    assert_close(cq.explain_fitted(model, rows, Y).values[:, :3], EXPECTED)
    with pytest.raises(ValueError, match="lacks: 'c'"):
        cq.explain_fitted(model, rows.drop(columns="c"), Y)


def test_no_skill_points_to_the_order_only_where_names_cannot_confirm_it():
    def note(model, rows, y):
        with warnings.catch_warnings(action="ignore"):
            return next(one for one in cq.explain_fitted(model, rows, y).notes if "skill" in one)

    assert "order of the columns" in note(ByPosition(), X[list("cba")], Y)
    assert "order" not in note(ByPosition(columns=list("abc")), X, -Y)


class Forecaster:
    def fit(self, df): ...
    def predict(self, h): ...


class Fitter:
    def predict_partial_hazard(self, X): ...


@pytest.mark.parametrize(
    ("run", "way_out"),
    [
        (lambda: cq.explain_fitted(lambda rows: rows.to_dict("records"), X), r"DataFrame\(output"),
        (lambda: cq.explain_fitted(lambda rows: rows.lazy(), pl.from_pandas(X)), r"collect\(\)"),
        (lambda: cq.explain_fitted(truth, X, pl.LazyFrame({"y": Y})), r"y\.collect\(\)"),
        (lambda: cq.explain_dataset(truth, pl.from_pandas(X).lazy(), "out"), "sink_parquet"),
        (lambda: cq.explain_fitted(Forecaster(), X, Y), "regressor inside"),
        (lambda: cq.explain(Forecaster(), X, Y), "regressor inside"),
        (lambda: cq.explain_fitted(Fitter(), X, Y), "predict_partial_hazard"),
    ],
)
def test_a_refusal_says_what_works(run, way_out):
    with pytest.raises((TypeError, ValueError), match=way_out):
        run()
