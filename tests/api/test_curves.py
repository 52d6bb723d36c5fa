import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.ensemble import RandomForestClassifier
from sklearn.inspection import partial_dependence
from sklearn.linear_model import LogisticRegression

import cliqueml as cq
from cliqueml._engines.predict import PredictEngine
from tests import naive
from tests.samples import Spy, assert_close, mixed, needs, numbered, numbers


def test_curves_equal_scikit_learn_s_for_each_class():
    X, y = numbers("multi-class")
    model = LogisticRegression().fit(X, y)
    expected = partial_dependence(model, X, [0], kind="both", percentiles=(0, 1), grid_resolution=7)
    result = cq.curves(model, X, 0, grid="uniform", n_grid=7)
    assert_close(result.ice, expected.individual)
    assert_close(result.to_frame()[2], expected.average[2])
    assert (result.feature, result.classes) == ("x0", [0, 1, 2])


def test_fold_models_give_curves_out_of_fold():
    X, y = numbered()
    result = cq.curves(
        cq.cross_fit(Spy(2.0), X, y, cv=[(range(20), range(20, 40))]), X, 1, grid=[3, -1]
    )
    assert not any(trained & scored for trained, scored in Spy.scored)
    assert np.isnan(result.ice[0, :20]).all()
    assert result.pdp.tolist() == [[-2, 6]]


def test_levels_and_gaps_are_grid_values():
    X, y = mixed()
    folds = cq.cross_fit("linear", X.assign(y=y), "y")
    assert list(cq.curves(folds, X.assign(y=y), "town").grid.fillna("?")) == [
        "Aix",
        "Bonn",
        "Cork",
        "Delft",
        "?",
    ]
    with pytest.raises(ValueError, match="one grid for all rows"):
        cq.curves(folds, X, "size", grid="permutation")


@pytest.mark.parametrize("grid", ["weighted", "all", [3.0, -1.0, np.nan]], ids=str)
@pytest.mark.parametrize("task", ["binary", "multi-class"])
def test_walked_curves_equal_predict_at_each_value(task, grid, monkeypatch):
    X, y = numbers(task, 150, gaps=True)
    X = pd.DataFrame(X)
    model = RandomForestClassifier(5, random_state=0).fit(X, y)
    monkeypatch.delattr(PredictEngine, "evaluate")
    result = cq.curves(model, X, 0, grid=grid)
    expected = [model.predict_proba(naive.replaced(X, 0, value)) for value in result.grid]
    assert_close(result.ice, np.transpose(expected))


def test_a_single_row_has_a_curve():
    assert cq.curves(lambda rows: 2 * rows[:, 0], [[1.0]], 0, grid=[1, 3]).pdp.tolist() == [[2, 6]]


def test_survival_curves_are_named_by_their_times():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(120, 2)), columns=["a", "b"])
    y = needs("sksurv.util").Surv.from_arrays(
        rng.random(120) < 0.8, 50 * np.exp(X.a + rng.normal(size=120))
    )
    folds = cq.cross_fit(needs("sksurv.linear_model").CoxPHSurvivalAnalysis(), X, y, cv=2)
    result = cq.curves(folds, X, "a", n_grid=4)
    assert result.times == cq.explain(folds, X, y, n_grid=3).settings["times"]
    assert result.to_frame().columns.tolist() == result.times
    legend = cq.plot.curves(result, ax=Figure().subplots()).get_legend()
    shown = [float(text.get_text().replace(",", "")) for text in legend.get_texts()]
    assert legend.get_title().get_text() == "Time"
    assert [shown[0], shown[-1]] == pytest.approx([result.times[0], result.times[-1]], rel=0.01)
