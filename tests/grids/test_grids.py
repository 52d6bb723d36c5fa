import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import cliqueml as cq
from cliqueml._data.features import Feature
from cliqueml._data.inputs import as_table
from cliqueml._grids.replacements import GRIDS, build_replacement, draw_permutations
from tests.samples import Recorder, mixed


def grid_of(values, grid="quantile", n_grid=25):
    (built,) = build_replacement(
        as_table(pd.DataFrame({"a": values})), [Feature("a", (0,))], grid, n_grid, seed=0
    ).grids
    assert built.weights.sum() == pytest.approx(1)
    return list(built.values[0]), list(built.weights)


@pytest.mark.parametrize(
    ("grid", "values", "weights"),
    [
        ("quantile", [0, 1, 10], [1 / 2, 1 / 4, 1 / 4]),
        ("interpolated", [0, 2, 10], [1 / 2, 1 / 4, 1 / 4]),
        ("midpoint", [0, 1, 4], [1 / 2, 1 / 4, 1 / 4]),
        ("uniform", [0, 10 / 3, 20 / 3, 10], [1 / 4] * 4),
        ("all", [0, 1, 4, 10], [1 / 2, 1 / 6, 1 / 6, 1 / 6]),
        ({"a": [2, 0.5, 2]}, [0.5, 2], [1 / 3, 2 / 3]),
    ],
)
def test_repeated_values_keep_their_summed_weight(grid, values, weights):
    assert grid_of([10, 0, 0, 1, 0, 4], grid, 4) == (pytest.approx(values), pytest.approx(weights))


def test_a_rare_flag_keeps_its_share():
    flag = np.arange(100) < 6
    assert 0.06 <= grid_of(flag.astype(int))[1][1] <= 0.08
    assert grid_of(flag)[1] == pytest.approx([0.94, 0.06])


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("odd", [np.nan, np.inf])
def test_one_gap_or_infinity_leaves_a_valid_grid(grid, odd):
    x = np.append(np.linspace(0, 1, 29), odd)
    values, weights = grid_of(x, grid)
    assert np.isfinite(values[:-1]).all()
    if np.isnan(odd):
        assert weights[-1] == pytest.approx(1 / 30)
    exp = cq.explain_fitted(lambda rows: np.nan_to_num(rows[:, 0], posinf=2), x[:, None], grid=grid)
    assert (exp.values > 0).all()


def test_many_levels_are_picked_evenly_by_frequency():
    levels = ["common"] * 50 + [f"rare{k:02}" for k in range(40)] + [None] * 10
    values, weights = grid_of(levels, n_grid=5)
    assert values[:3] == ["common", "rare17", "rare39"]
    assert weights == pytest.approx([0.54, 0.18, 0.18, 0.1])


def test_each_permutation_uses_every_row_once():
    donors = draw_permutations(np.arange(300), 300, 4, 0)
    assert (np.sort(donors, axis=0) == np.arange(300)[:, None]).all()
    assert len({column.tobytes() for column in donors.T}) == 4


def test_a_group_takes_real_rows_across_its_range_in_any_column_order():
    x = np.random.default_rng(0).normal(size=200)
    X = pd.DataFrame({"up": x, "down": -3 * x + np.sin(9 * x)})
    results = []
    for columns in (["up", "down"], ["down", "up"]):
        model = Recorder(lambda rows: rows.up * rows.down)
        results.append(
            cq.explain_fitted(
                model, X[columns], features={"both": columns}, grid="quantile", n_grid=9
            ).values
        )
        used = model.batches[-1].drop_duplicates()
        assert len(used) == len(used.merge(X)) == 9
        assert used.up.min() < np.quantile(x, 0.02) < np.quantile(x, 0.98) < used.up.max()
    np.testing.assert_allclose(*results, rtol=1e-12)


@pytest.mark.parametrize("grid", ["uniform", "interpolated"])
@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pl.from_pandas, lambda X: pl.from_pandas(X).to_arrow()]
)
def test_computed_grids_change_only_integer_dtypes(grid, convert):
    X = mixed()[0].assign(single=np.float32(0.1) * np.arange(90, dtype=np.float32))
    X["day"] = [datetime.date(2020, 1, 1) + datetime.timedelta(days=3 * k) for k in range(90)]
    X["wait"] = pd.to_timedelta(np.arange(90), "h")
    frame = convert(X)
    model = Recorder(lambda rows: np.zeros(len(rows)))
    cq.explain_fitted(model, frame, grid=grid)
    dtypes = lambda rows: rows.schema.types if hasattr(rows, "num_rows") else list(rows.dtypes)  # noqa: E731
    changed = {
        name
        for batch in model.batches
        for name, a, b in zip(X, dtypes(batch), dtypes(frame), strict=True)
        if a != b
    }
    assert changed == {"count", "maybe"}


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pl.from_pandas, lambda X: pl.from_pandas(X).to_arrow()]
)
def test_given_values_take_the_column_s_type(convert):
    model = Recorder(lambda rows: np.asarray(as_table(rows).series(5) == "b", float))
    grid = {"grade": ["b", "a"], "count": [1.0, 2.0], "town": ["Ely"], "flag": [True]}
    exp = cq.explain_fitted(model, convert(mixed()[0]), grid=grid)
    assert (exp.values[:, 5] == 0.5).all()
    assert (
        len({str(list(getattr(batch, "schema", None) or batch.dtypes)) for batch in model.batches})
        == 1
    )


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"grade": ["q"]}, "not among the column's categories"),
        ({"size": []}, "one or more"),
        ({"size": ["big"]}, "does not fit"),
        ({"flag": [3]}, "True and False"),
        ({"sise": [1]}, "Did you mean 'size'"),
    ],
)
def test_given_values_must_fit(grid, message):
    with pytest.raises(ValueError, match=message):
        cq.explain("forest", *mixed(), grid=grid)


@pytest.mark.parametrize("grid", ["quantile", "midpoint"])
@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, pd.DataFrame])
@pytest.mark.parametrize("step", [1, -2])
def test_columns_sorted_in_blocks_get_their_own_quantiles(grid, container, step, monkeypatch):
    monkeypatch.setattr("cliqueml._grids.grids._SORTED_CELLS", 1)
    rng = np.random.default_rng(0)
    X = np.round(rng.normal(size=(1500, 21)) * np.arange(21))
    X[rng.random(X.shape) < rng.choice([0, 0.3], 21)] = np.nan
    X[:, 4] = np.nan
    X[:9, 6] = np.inf
    features = [Feature(j, (j,)) for j in range(21)[::step]]
    shares = np.linspace(0, 1, 10) if grid == "quantile" else (np.arange(10) + 0.5) / 10
    for built in build_replacement(as_table(container(X)), features, grid, 10, seed=0).grids:
        x = X[:, built.feature.name]
        gaps = np.isnan(x).mean()
        points = np.quantile(x[~np.isnan(x)], shares, method="nearest") if gaps < 1 else []
        values, counts = np.unique(points, return_counts=True)
        weights = counts / 10 * (1 - gaps)
        if gaps:
            values, weights = np.append(values, np.nan), np.append(weights, gaps)
        np.testing.assert_array_equal(built.values[0], values)
        np.testing.assert_allclose(built.weights, weights)


def test_columns_of_different_dtypes_keep_them_in_their_grids():
    frame = pd.DataFrame({"a": [2**60 + 1, 3], "b": np.float32([0.1, 2]), "c": [5, 4]})
    features = [Feature(name, (j,)) for j, name in enumerate(frame)]
    for built in build_replacement(as_table(frame), features, "quantile", 5, seed=0).grids:
        np.testing.assert_array_equal(
            built.values[0], np.sort(frame[built.feature.name]), strict=True
        )
