"""What one bad row, or a few, may not do to the findings."""

import json

import numpy as np
import pandas as pd
import pytest

import cliqueml as cq
from cliqueml._answers.summary.loss_words import rises
from cliqueml._present.findings import findings
from cliqueml._present.json_text import comparison_json, findings_json
from cliqueml._stats.means import Design, interval_p_value, mean_interval
from cliqueml._stats.significance import mean_test


def draw(seed, n=200):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(n, 4)), columns=list("abcd")), rng.normal(size=n)


def test_the_interval_s_p_value_is_under_5_percent_just_when_it_is_above_zero():
    rng = np.random.default_rng(0)
    values = rng.standard_t(1.5, (90, 3000)) + rng.uniform(0, 2, 3000)
    design = Design(rng.lognormal(size=90), np.arange(90) // 2)
    is_above = mean_interval(values, design)[1] > 0
    assert 0.2 < is_above.mean() < 0.8
    assert np.array_equal(interval_p_value(values, design) < 0.05, is_above)


@pytest.mark.parametrize("is_fitted", [False, True])
def test_a_mistyped_target_leaves_no_significant_feature_beside_zero(is_fitted):
    n_overruled = n_significant = 0
    for seed in range(12):
        X, noise = draw(seed)
        y = X.a + 0.5 * X.b + noise
        y[seed] = 40
        exp = (
            cq.explain_fitted(lambda rows: rows.a + 0.5 * rows.b, X, y)
            if is_fitted
            else cq.explain("linear", X, y)
        )
        result = exp._result
        tests = exp.significance().loc[list("abcd")]
        lows = exp.summary().ci_low[tests.index]
        assert (lows[tests.p_value < 0.05] > 0).all()
        assert np.array_equal(rises(result, tests.index, result.scored)[:, 1] > 0, lows > 0)
        plain = mean_test(exp.values, result.design, 1 if is_fitted else 2)[1]
        n_overruled += ((plain < 0.05) & (lows <= 0)).sum()
        n_significant += tests.selected.sum()
    assert n_overruled > 0
    assert n_significant >= 6


def test_a_wild_loss_does_not_carry_a_clear_feature_s_printed_interval_to_zero():
    X, noise = draw(0)
    X.loc[0, "a"] = 0
    exp = cq.explain_fitted(lambda rows: 3 * rows.a, X, (3 * X.a + noise).mask(X.index == 0, 100))
    assert exp.significance().selected["a"]
    rise, low, high = rises(exp._result, ["a"], exp._result.scored)[0]
    loss = exp.baseline_loss.mean()
    assert rise == pytest.approx(np.sqrt(loss + exp.values[:, 0].mean()) - np.sqrt(loss))
    assert 0 < low < rise < high
    assert json.loads(findings_json(findings(exp._result), []))["features"][0]["ci_low"] > 0


@pytest.mark.parametrize("missing", ["every column", "the real one and a level"])
def test_an_empty_row_does_not_make_noise_significant(missing):
    selected = []
    for seed in range(4):
        X, noise = draw(seed)
        X["level"] = pd.Categorical(np.resize(list("uvw"), len(X)))
        y = 30 * X.a + noise
        X.loc[X.a.idxmax(), X.columns if missing == "every column" else ["a", "level"]] = np.nan
        selected.append(cq.explain("linear", X, y).significance().query("selected").index.tolist())
    assert selected == [["a"]] * 4


def test_the_linear_preset_still_learns_from_missing_values():
    X, noise = draw(0)
    is_missing = X.index % 20 == 0
    exp = cq.explain("linear", X.assign(b=X.b.mask(is_missing)), X.a + 10 * is_missing + noise)
    assert exp.predictions[is_missing].mean() == pytest.approx(10, abs=1.5)


def two_models(n, n_wild, size):
    """The second model lacks b, and errs by `size` in the first rows."""
    X, noise = draw(0, n)
    X["c"] = 1.0 * (X.index < n_wild)
    models = (lambda X: X.a + 0.3 * X.b, lambda X: X.a + size * X.c)
    return [cq.explain_fitted(model, X, X.a + 0.3 * X.b + noise, n_grid=3) for model in models]


@pytest.mark.parametrize(("n", "n_wild", "n_named"), [(2000, 5, 5), (40_000, 20, 20)])
def test_a_gap_that_a_few_rows_make_is_not_put_down_to_features(n, n_wild, n_named, tmp_path):
    a, b = two_models(n, n_wild, 40)
    comparison = cq.compare(a, b)
    whole, rest = (
        np.sqrt(b.baseline_loss[start:].mean()) - np.sqrt(a.baseline_loss[start:].mean())
        for start in (0, n_wild)
    )
    written = comparison_json(comparison._gap, [])
    assert json.loads(written)["rests_on_few_rows"] is True
    page = cq.report(comparison, tmp_path / "gap.html").read_text("utf-8")
    for text in (repr(comparison), written, page):
        assert f"The {n_named} rows that count most make {1 - rest / whole:.0%} of the gap" in text
        assert "carried by" not in text
    named = repr(comparison).partition("Look at rows ")[2].split(", ")[:3]
    assert all(int(row) < n_wild for row in named)
    assert comparison.table.share_of_gap.isna().all()


def test_a_gap_that_all_rows_make_keeps_its_feature():
    comparison = cq.compare(*two_models(2000, 0, 0))
    assert "carried by b" in repr(comparison)
    assert "few rows" not in repr(comparison)


def test_a_gap_in_predictions_that_one_row_makes_has_no_parts_named():
    X, _ = draw(0, 400)
    X["a"] = (0.01 * X.a + 0.1 * (X.index >= 200)).mask(X.index >= 395, 20)
    exp = cq.explain_fitted(lambda rows: rows.a, X)
    text = repr(cq.compare(exp[:200], exp[200:], what="prediction"))
    assert "raised by" not in text
    assert "Look at rows 399 of b" in text
