import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import sklearn
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer, r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, TimeSeriesSplit
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator

import cliqueml as cq

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(150, 4)), columns=list("abcd"), index=np.arange(150) * 2)
Y = (2 * X.b - X.d + RNG.normal(size=150) / 2).to_numpy()
SITES = np.arange(150) // 5
WEIGHTS = RNG.uniform(0.5, 2, 150)
REPEATS = "Repeating a row changes the folds, and a weight does not."


def selector(estimator=None, **options):
    model = Ridge() if estimator is None else estimator
    return cq.CliqueSelector(model, **{"cv": 2, "n_jobs": 1} | options)


def kept(fitted):
    return fitted.get_feature_names_out().tolist()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_it_passes_the_estimator_checks():
    unfit = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    check_estimator(selector(n_grid=2), expected_failed_checks=dict.fromkeys(unfit, REPEATS))


@pytest.mark.parametrize(
    "options",
    [{}, {"cv": TimeSeriesSplit(2)}, {"grid": "conditional"}, {"loss": "absolute_error"}],
)
def test_it_keeps_what_significance_selects(options):
    fitted = selector(**options).fit(X, Y)
    exp = cq.explain(Ridge(), X, Y, **{"cv": 2} | options)
    np.testing.assert_array_equal(fitted.explanation_.values, exp.values)
    assert kept(fitted) == sorted(exp.significance().query("selected").index) == ["b", "d"]


def test_fdr_is_the_bound_on_the_q_values():
    q_values = selector().fit(X, Y).explanation_.significance().q_value
    strict = selector(fdr=q_values["d"] * 0.99).fit(X, Y)
    assert list(strict.significance_.query("selected").index) == ["b"]
    assert kept(strict) == ["b", "d"]  # The model still needs it.
    with pytest.raises(ValueError, match="fdr must lie between 0 and 1"):
        selector(fdr=5).fit(X, Y)


def test_a_selected_group_keeps_all_its_columns():
    assert kept(selector(feature_groups={"both": ["b", "a"]}).fit(X, Y)) == ["a", "b", "d"]
    fitted = selector(feature_groups={"both": [3, 2]}).fit(X.to_numpy(), Y)
    assert kept(fitted) == ["x1", "x2", "x3"]


def test_a_column_of_groups_is_not_kept():
    fitted = selector().fit(X.assign(site=SITES)[["site", *X]], Y, groups="site")
    assert fitted.support_.tolist() == [False, False, True, False, True]


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array, pl.from_pandas, pa.table])
def test_it_gives_the_type_that_it_takes(convert):
    rows = convert(X.reset_index(drop=True))
    found = selector().fit_transform(rows, Y)
    assert type(found) is type(rows)
    found = found.toarray() if scipy.sparse.issparse(found) else np.asarray(found)
    np.testing.assert_array_equal(found, X[["b", "d"]])


@pytest.mark.parametrize("output", [None, "pandas"])
def test_text_categories_dates_and_gaps_come_out_as_they_went_in(output):
    frame = X[["a"]].assign(
        text=np.where(X.b > 0, "high", "low"),
        level=pd.Categorical(np.where(X.c > 0, "up", "down"), ["up", "down", "unused"]),
        day=pd.Timestamp("2020", tz="UTC") + pd.to_timedelta((X.d * 100).round(), "D"),
        count=pd.array(np.arange(150) % 4, "Int64"),
    )
    y = 2.0 * (X.b > 0) + 2 * (X.c > 0) + X.d + np.arange(150) % 4
    frame.iloc[:4, 1:] = None
    fitted = selector("linear").set_output(transform=output).fit(frame, y)
    restored = pickle.loads(pickle.dumps(fitted))
    pd.testing.assert_frame_equal(restored.transform(frame), frame.drop(columns="a"))
    assert not hasattr(clone(fitted), "explanation_")
    with pytest.raises(ValueError, match="same order"):
        fitted.transform(frame.iloc[:, ::-1])


def test_it_says_once_that_nothing_was_kept():
    with pytest.warns(cq.CliqueWarning, match="kept no column.*fdr=0.05") as caught:
        found = selector().fit_transform(X[["a", "c"]], Y)
    assert found.shape == (150, 0)
    assert len(caught) == 1


@pytest.mark.filterwarnings("error::UserWarning")
def test_notes_are_kept_and_not_raised():
    options = {"cv": TimeSeriesSplit(2)}
    assert "never held out" in selector(**options).fit(X, Y).explanation_.notes[0]
    with pytest.warns(cq.CliqueWarning, match="never held out"):
        cq.explain(Ridge(), X, Y, **options)


@pytest.mark.parametrize("estimator", [Ridge(), "linear"])
def test_a_search_reaches_the_parameters_of_a_model_or_a_preset(estimator):
    steps = make_pipeline(selector(estimator), Ridge())
    search = GridSearchCV(steps, {"cliqueselector__estimator__alpha": [30]}, cv=2).fit(X, Y)
    fitted = search.best_estimator_[0]
    assert kept(fitted) == ["b", "d"]
    plain = selector(estimator).fit(X, Y).explanation_
    assert fitted.explanation_.baseline_loss.mean() > 1.5 * plain.baseline_loss.mean()


def test_a_presets_parameters_add_up_and_are_checked():
    tuned = selector("linear").set_params(estimator__max_iter=9).set_params(estimator__alpha=2)
    assert clone(tuned).fit(X, Y).explanation_.settings["params"] == {"max_iter": 9, "alpha": 2}
    with pytest.raises(ValueError, match="Did you mean 'alpha'"):
        tuned.set_params(estimator__alpa=2).fit(X, Y)


@pytest.mark.parametrize("routed", [False, True])
def test_groups_and_weights_reach_it_through_a_search(routed):
    expected = cq.explain(Ridge(), X, Y, cv=2, groups=SITES, sample_weight=WEIGHTS)
    with sklearn.config_context(enable_metadata_routing=routed):
        steps = make_pipeline(selector(), Ridge())
        scoring = make_scorer(r2_score)
        given = {"cliqueselector__groups": SITES, "cliqueselector__sample_weight": WEIGHTS}
        if routed:
            steps[0].set_fit_request(sample_weight=True)
            steps[1].set_fit_request(sample_weight=False)
            scoring.set_score_request(sample_weight=True)
            given = {"sample_weight": WEIGHTS}
        search = GridSearchCV(
            steps, {"ridge__alpha": [1]}, scoring=scoring, cv=GroupKFold(2), error_score="raise"
        )
        found = search.fit(X, Y, groups=SITES, **given).best_estimator_[0].explanation_
    pd.testing.assert_frame_equal(found.summary(), expected.summary())


def test_its_tags_follow_the_estimator():
    takes_gaps = [
        "forest",
        make_pipeline(SimpleImputer(), Ridge()),
        GridSearchCV(HistGradientBoostingRegressor(), {}),
    ]
    assert all(get_tags(selector(one)).input_tags.allow_nan for one in takes_gaps)
    assert not get_tags(selector()).input_tags.allow_nan
    assert not get_tags(selector(HistGradientBoostingRegressor())).input_tags.sparse
    rows = X.mask(X > 2).to_numpy()
    np.testing.assert_array_equal(selector(takes_gaps[1]).fit_transform(rows, Y), rows[:, [1, 3]])


def test_a_pipeline_with_it_is_explained_by_the_tree_engine():
    steps = make_pipeline(selector(), DecisionTreeRegressor(max_depth=3))
    filters = list(warnings.filters)
    exp = cq.explain(steps, X, Y, cv=KFold(3), n_jobs=2)
    assert exp.engine == "trees"
    assert exp.values.any(axis=0).tolist() == [False, True, False, True]
    assert not any(one[2] is cq.CliqueWarning for one in warnings.filters if one not in filters)


@pytest.mark.parametrize("routed", [False, True])
@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_a_run_s_groups_reach_a_selector_in_its_pipeline(routed, weights):
    with sklearn.config_context(enable_metadata_routing=routed):
        model = make_pipeline(selector(), Ridge())
        folds = cq.cross_fit(model, X, Y, groups=SITES, sample_weight=weights, cv=2)
    for one, (train, _) in zip(folds.models, folds.splits, strict=True):
        inner = pd.Series(one[0].explanation_.fold)
        assert (inner.groupby(SITES[train]).nunique() == 1).all()


def test_a_search_may_swap_a_selector_for_a_step_that_takes_no_groups():
    search = GridSearchCV(make_pipeline(selector(), Ridge()), {"cliqueselector": [SimpleImputer()]})
    folds = cq.cross_fit(search, X, Y, groups=SITES, cv=2)
    assert isinstance(folds.models[0][0], SimpleImputer)


class Stopping(Ridge):
    def fit(self, X, y, eval_set=None):
        return super().fit(X, y if eval_set is None else y - 3 * np.asarray(X)[:, 0])


@pytest.mark.parametrize("how", ["directly", "prefixed", "routed"])
def test_further_arguments_go_to_its_estimator(how):
    pairs = [(X[:9], Y[:9])]
    with sklearn.config_context(enable_metadata_routing=how == "routed"):
        model = Stopping().set_fit_request(eval_set=True) if how == "routed" else Stopping()
        steps = make_pipeline(selector(model), Ridge())
        key = "cliqueselector__eval_set" if how == "prefixed" else "eval_set"
        (steps[0] if how == "directly" else steps).fit(X, Y, **{key: pairs})
    expected = cq.explain(Stopping(), X, Y, cv=2, fit_params={"eval_set": pairs})
    np.testing.assert_array_equal(steps[0].explanation_.values, expected.values)
    assert not np.allclose(expected.values, cq.explain(Stopping(), X, Y, cv=2).values)


def test_it_gets_the_weights_that_its_estimator_requests():
    with sklearn.config_context(enable_metadata_routing=True):
        weighted, plain = (Ridge().set_fit_request(sample_weight=one) for one in (True, False))
        steps = make_pipeline(selector(weighted), plain).fit(X, Y, sample_weight=WEIGHTS)
    expected = cq.explain(Ridge(), X, Y, cv=2, sample_weight=WEIGHTS)
    np.testing.assert_array_equal(steps[0].explanation_.values, expected.values)


def test_rows_are_matched_by_position_after_a_step_resets_their_labels():
    labels = np.random.default_rng(1).permutation(150)
    given = {"groups": SITES, "sample_weight": WEIGHTS}
    labelled = {f"cliqueselector__{key}": pd.Series(one, labels) for key, one in given.items()}
    reset = FunctionTransformer(lambda rows: rows.reset_index(drop=True))
    steps = make_pipeline(reset, selector())
    steps.fit(X.set_axis(labels), pd.Series(Y, labels), **labelled)
    expected = cq.explain(Ridge(), X, Y, cv=2, **given)
    np.testing.assert_allclose(steps[1].explanation_.values, expected.values, atol=1e-12)


@pytest.mark.parametrize("cv", [2, GroupKFold(2)])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda steps: GridSearchCV(steps, {"ridge__alpha": [1]}, cv=2, error_score="raise"),
        lambda steps: GridSearchCV(
            steps, [{}, {"cliqueselector": ["passthrough"], "ridge__alpha": [1e9]}], cv=2
        ),
        lambda steps: make_pipeline(GridSearchCV(steps, {"ridge__alpha": [1]}, cv=GroupKFold(2))),
        make_pipeline,
    ],
    ids=["search", "optional step", "search in a pipeline", "nested pipeline"],
)
def test_a_run_s_groups_reach_a_selector_at_any_depth(wrap, cv):
    model = wrap(make_pipeline(selector(cv=cv), Ridge()))
    folds = cq.cross_fit(model, X, Y, groups=SITES, cv=2)
    for part, (train, _) in zip(folds.models, folds.splits, strict=True):
        while isinstance(part, GridSearchCV | Pipeline):
            part = part.best_estimator_ if isinstance(part, GridSearchCV) else part[0]
        assert (pd.Series(part.explanation_.fold).groupby(SITES[train]).nunique() == 1).all()
