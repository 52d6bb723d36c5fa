"""What the presets choose, and what a large table's job samples."""

import numpy as np
import pandas as pd
import pytest

import cliqueml as cq
from cliqueml._cli import main


def towns(n):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"town": rng.integers(0, 20, n), "noise": rng.normal(size=n)})
    y = rng.permutation(20)[X.town] + rng.normal(0, 0.1, n)
    return X.assign(town="t" + X.town.astype(str)), y


@pytest.mark.parametrize(
    ("n", "loss", "name"),
    [(300, "auto", "forest"), (1200, "auto", "boosting"), (300, ("pinball", 0.9), "boosting")],
)
def test_auto_takes_a_forest_for_a_small_table(n, loss, name):
    auto, named = (cq.explain(one, *towns(n), cv=2, loss=loss) for one in ("auto", name))
    np.testing.assert_array_equal(auto.values, named.values)
    assert f"; {name}, 2 folds" in repr(auto)


def test_trees_get_a_category_as_one_column_in_the_order_of_the_target():
    X, y = towns(600)
    encoder = cq.cross_fit("forest", X, y, cv=2, refit=True).final_model[0]
    codes = encoder.transform(X)
    assert codes.shape == X.shape
    assert np.corrcoef(codes[:, 0], y)[0, 1] > 0.99
    assert 5 < encoder.transform(X.head(1).assign(town="new"))[0, 0] < 15


def test_ordering_by_the_target_leaks_nothing_into_held_out_rows():
    X, _ = towns(400)
    y = np.random.default_rng(1).normal(size=400)
    X["name"] = [f"n{k}" for k in range(400)]
    assert cq.explain("boosting", X, y).baseline_loss.mean() > y.var()


def test_a_sample_sets_the_bar_for_firm_effects(monkeypatch):
    X, y = cq.datasets.interaction(1500)
    whole = cq.explain("linear", X, y, stability=True)
    for module in ("directions.stability", "summary.words"):
        monkeypatch.setattr(f"cliqueml._answers.{module}.STABILITY_ROWS", 500)
    sampled = cq.explain("linear", X, y, stability=True)
    assert np.mean(sampled.firm == whole.firm) > 0.95
    assert "A random 500 rows" in repr(sampled)


def test_a_piped_command_gives_plain_lines_of_progress(monkeypatch, capsys):
    monkeypatch.setattr("cliqueml._workers.progress._SECONDS_A_LINE", 0)
    assert main(["explain", "--example", "and_gate", "--preset", "linear"]) == 0
    printed = capsys.readouterr()
    assert "5 of 5" in printed.err
    assert "\r" not in printed.err
    assert "5 of 5" not in printed.out
