"""Every stated size limit is refused before a model is fitted, or a row explained."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LogisticRegression

import cliqueml as cq
from cliqueml._cli import main
from cliqueml._grids.pairs import fewest_cells
from cliqueml._sweep import limits


class Unfittable(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        pytest.fail("A model was fitted.")

    def predict(self, X):
        return np.asarray(X)[:, 0]


def first_column(rows):
    return np.asarray(rows)[:, 0]


def table(n_rows, n_columns):
    return np.random.default_rng(0).random((n_rows, n_columns))


def forbid(monkeypatch, *names):
    for name in names:
        monkeypatch.setattr(name, lambda *_, **__: pytest.fail("The work began."))


#: The shape of the table, the machine's memory, the options and the message.
LIMITS = {
    "result": ((100, 10), 30_000, {}, "100 rows × 10 features"),
    "draws": ((100, 2), 10**6, {"grid": "permutation", "n_grid": 5000}, "5000 needs"),
    "n_grid": ((30, 2), 10**12, {"n_grid": 10_001}, "at most 10,000"),
    "all values": ((32_000, 2), 10**12, {"grid": "all"}, "distinct values in each of 32,000"),
    "conditional": ((20, 2001), 10**12, {"grid": "conditional"}, "at most 2,000 columns"),
    "pairs by memory": ((100, 10), 112_000, {"pairs": 11}, "memory.* is 10 pairs"),
    "pairs by predict": ((700, 5), 10**12, {"pairs": 6, "n_grid": 700}, "2,058,000,000"),
}


@pytest.fixture(params=LIMITS)
def job(request, monkeypatch):
    shape, memory, options, message = LIMITS[request.param]
    monkeypatch.setattr(limits, "machine_memory", lambda: memory)
    return table(*shape), options, pytest.raises(ValueError, match=message)


def test_explain_refuses_before_fitting(job):
    X, options, refused = job
    with refused:
        cq.explain(Unfittable(), X, X[:, 0], **options)


def test_explain_fitted_refuses_before_the_sweep(job, monkeypatch):
    X, options, refused = job
    forbid(monkeypatch, "cliqueml._sweep.sweeper.run_tasks")
    with refused:
        cq.explain_fitted(first_column, X, **options)


def test_an_explainer_refuses_before_the_sweep(job, monkeypatch):
    X, options, refused = job
    monkeypatch.setattr("cliqueml._api.explainer.explain_pairs", lambda *_: None)
    monkeypatch.setattr(cq.Explainer, "_job", lambda *_: pytest.fail("The work began."))
    with refused:
        cq.Explainer(first_column, X, **options).explain(X)


def test_the_command_refuses_before_fitting(job, monkeypatch):
    X, options, refused = job
    forbid(monkeypatch, "cliqueml._models.fitting.crossfit.fit_model")
    pd.DataFrame(X).add_prefix("x").assign(y=X[:, 0]).to_parquet("rows.parquet")
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    monkeypatch.setenv("CLIQUEML_TRACEBACK", "1")
    with refused:
        main(["explain", "rows.parquet", "--target", "y", "--preset", "linear", *flags])


@pytest.mark.parametrize("memory", [16e9, 1e12])
def test_a_million_pairs_of_300_rows_are_refused_on_any_machine(monkeypatch, memory):
    monkeypatch.setattr(limits, "machine_memory", lambda: memory)
    forbid(monkeypatch, "cliqueml._api.planning.build_replacement")
    X = table(300, 1500)
    with pytest.raises(ValueError, match="1,000,000 pairs of 300 rows"):
        cq.explain("forest", X, X[:, 0], pairs=1_000_000)


def test_pairs_of_many_classes_and_named_pairs_are_counted_before_fitting(monkeypatch):
    forbid(monkeypatch, "cliqueml._models.fitting.crossfit.fit_model")
    X = table(1300, 3)
    with pytest.raises(ValueError, match="2,197,000,000"):
        cq.explain(Unfittable(), X, X[:, 0], pairs=[(0, 1)], n_grid=1300)
    monkeypatch.setattr(limits, "machine_memory", lambda: 2e6)
    with pytest.raises(ValueError, match="the limit for these rows is 2 pairs"):
        cq.explain(LogisticRegression(), X, np.arange(1300) % 10, pairs=3)


def test_more_pairs_than_there_are_means_all_of_them():
    assert len(cq.explain_fitted(first_column, table(20, 4), pairs=10**9).pairs.feature_names) == 6


def test_the_command_skips_its_own_pairs_where_they_do_not_fit(monkeypatch, capsys):
    monkeypatch.setattr(limits, "machine_memory", lambda: 60_000)
    assert main(["explain", "--example", "and_gate", "--preset", "linear"]) == 0
    assert "Pairs were skipped, because they would need over half" in capsys.readouterr().out
    assert Path("cliqueml-results/report.html").exists()


def test_an_explainer_counts_the_rows_of_a_request_and_not_of_its_reference(monkeypatch):
    monkeypatch.setattr(limits, "machine_memory", lambda: 3000)
    X = table(100, 2)
    explainer = cq.Explainer(first_column, X)
    assert explainer.effects(X[:10]).shape == (10, 2)
    with pytest.raises(ValueError, match="100 rows × 2 features"):
        explainer.effects(X)
    with pytest.raises(ValueError, match="Curves for 10 rows"):
        explainer.curves(X[:10], 0)


@pytest.mark.parametrize("count", [1, 2, 5, 11, 21])
def test_the_fewest_cells_are_those_of_the_cheapest_pairs(count):
    sizes = np.array([25.0, 2, 7, 2, 25, 3, 25])
    cells = sorted(a * b for a, b in itertools.combinations(sizes, 2))
    assert fewest_cells(sizes, count) == sum(cells[:count])
