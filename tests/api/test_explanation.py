import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import cliqueml as cq
from tests.samples import mixed, numbers


@pytest.fixture(scope="module")
def exp():
    X, y = mixed()
    return cq.explain("linear", X.set_axis(range(100, 190)), y, repeats=2)


def test_nothing_can_be_changed_through_it(exp):
    for one in (exp, exp[:5], pickle.loads(pickle.dumps(exp))):
        for array in (one.values, one.baseline_loss, one.fold, one.stderr):
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 1
    with pytest.raises(AttributeError):
        exp.values = None
    frame, data, target = exp.to_frame(), exp.data, exp.target
    frame.iloc[0, 0] = data.iloc[0, 1] = target.iloc[0] = exp.settings["score"]["value"] = -77
    assert -77 not in (
        exp.values[0, 0],
        exp.data.iloc[0, 1],
        exp.target.iloc[0],
        exp.settings["score"]["value"],
    )


@pytest.mark.parametrize("convert", [np.array, pd.DataFrame])
def test_later_edits_to_the_input_do_not_reach_it(convert):
    X, y = numbers()
    given, target = convert(X.copy()), y.copy()
    exp = cq.explain(Ridge(), given, target)
    given[:], target[:] = 0, 0
    np.testing.assert_array_equal(exp.data, X)
    np.testing.assert_array_equal(exp.target, y)


def test_rows_are_selected_by_mask_slice_or_positions(exp):
    for rows in (slice(0, 3), [0, 1, 2], np.arange(90) < 3, exp.data.index.to_series() < 103):
        part = exp[rows]
        assert list(part.to_frame().index) == list(part.target.index) == [100, 101, 102]
        np.testing.assert_array_equal(part.stderr, exp.stderr[:3])
    assert len(exp[-1]) == 1
    assert exp[[]].summary().isna().all(axis=None)
    with pytest.raises(TypeError, match="to_frame"):
        exp["size"]
    with pytest.raises(IndexError, match="90 rows"):
        exp[90]


def test_top_lists_a_row_s_largest_values(exp):
    top = exp.top(3, k=2)
    expected = exp.to_frame().iloc[3].nlargest(2)
    assert top.importance.to_dict() == expected.to_dict()
    assert list(top.value) == list(exp.data.iloc[3][expected.index])
    assert list(top.stderr) == [exp.stderr[3, exp.feature_names.index(name)] for name in top.index]
    with pytest.raises(ValueError, match="0 to 89"):
        exp.top(100)
    with pytest.raises(TypeError, match="position"):
        exp.top("a")


def test_the_summary_gives_each_feature_s_means(exp):
    values, summary = exp.to_frame(), exp.summary()
    assert summary["mean"].is_monotonic_decreasing
    assert ((summary.ci_low < summary["mean"]) & (summary["mean"] < summary.ci_high)).all()
    for column, expected in {
        "mean": values,
        "mean_abs": values.abs(),
        "share_zero": values == 0,
    }.items():
        assert summary[column].to_dict() == pytest.approx(expected.mean().to_dict())


def test_the_summary_by_cohort_keeps_missing_as_a_cohort(exp):
    table = exp.summary(by="town")
    pd.testing.assert_frame_equal(table.loc["Aix"], exp[exp.data.town == "Aix"].summary())
    assert table.index.get_level_values("town").isna().sum() == 7
    with pytest.raises(ValueError, match="Bin it"):
        exp.summary(by="size")


def test_copies_within_a_group_do_not_narrow_the_interval():
    X, y = numbers()
    model, rows = Ridge().fit(X, y), np.tile(np.arange(80), 4)
    folds = cq.FoldModels.from_fitted([model], [([320], np.arange(320))])
    grouped = cq.explain(
        folds, X[[*rows, 0]], y[[*rows, 0]], groups=[*rows, 0], grid={j: [0, 1] for j in range(4)}
    )
    plain = cq.explain_fitted(model, X, y, grid={j: [0, 1] for j in range(4)})
    pd.testing.assert_frame_equal(grouped.summary(), plain.summary())
