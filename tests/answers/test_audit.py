"""Where a model fails, and how two runs differ."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import special, stats
from sklearn.linear_model import LogisticRegression

import cliqueml as cq
from cliqueml._cli import main
from tests.samples import assert_close


def draw(n=1500, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(1, 3, (n, 3)), columns=list("abc"))
    return X, model(X) + 0.3 * rng.normal(size=n)


def model(X):
    return 2 * X["a"] + X["b"]


X, Y = draw()
NEW, NEW_Y = draw(seed=1)


def explained(rows=X, y=Y, function=model, **options):
    return cq.explain_fitted(function, rows, y, **{"reference": draw(500, 9)[0]} | options)


def test_a_noisy_slice_and_a_biased_one_are_told_apart():
    assert explained().errors().empty
    noise = (X.c > 2.7) * np.random.default_rng(5).normal(size=len(X))
    found = explained(y=Y + noise + 0.8 * (X.b < 1.3)).errors().set_index("by")
    assert found.kind.to_dict() == {"c": "noisy", "b": "biased"}
    assert found.threshold.to_dict() == pytest.approx({"c": 2.7, "b": 1.3}, abs=0.05)
    assert found.bias["b"] == pytest.approx(-0.8, abs=0.15)
    assert "too low by 0." in found.sentence["b"]
    assert_close(found.ratio, found.loss_inside / found.loss_outside)


def test_the_feature_that_misleads_is_named():
    first = explained(y=Y - (X.c > 2.5) * 4 * (X.a - 2)).errors().iloc[0]
    assert (first.by, first.misleading) == ("c", ("a",))


def test_the_decision_boundary_is_called_that_and_comes_last():
    rng = np.random.default_rng(0)
    rows, _ = draw(4000)

    def chance(X):
        return special.expit(8 * (X.a - 2))

    labels = rng.random(4000) < chance(rows)
    assert set(explained(rows, labels, chance).errors().kind) == {"boundary"}
    flipped = labels ^ ((rows.c > 2.7) & (rng.random(4000) < 0.5))
    first = explained(rows, flipped, chance).errors().iloc[0]
    assert (first.by, first.kind) == ("c", "overconfident")


def test_errors_need_labels_and_serve_old_files():
    with pytest.raises(ValueError, match="no errors to find"):
        explained(y=None).errors()
    old = cq.load(Path(__file__).parents[1] / "result" / "version-1.clique")
    assert "misleading" in old.errors()
    assert cq.compare(old, old).difference == 0


@pytest.mark.parametrize("damage", [lambda a: 3 * a, lambda a: 0 * a, lambda a: a[::-1]])
def test_a_broken_feature_carries_the_gap(damage):
    broken = NEW.assign(a=np.where(np.arange(1500) % 3, NEW.a, damage(NEW.a.to_numpy())))
    before, after = explained(), explained(broken, NEW_Y)
    drift = cq.compare(before, after)
    assert not drift.paired
    assert drift.table.index[0] == "a"
    welch = stats.ttest_ind(after.baseline_loss, before.baseline_loss, equal_var=False)
    assert drift.interval == pytest.approx(tuple(welch.confidence_interval()))
    fall = before.values[:, 0].mean() - after.values[:, 0].mean()
    assert drift.table.share_of_gap["a"] == pytest.approx(fall / drift.difference)
    assert "carried by a (" in repr(drift)
    with pytest.raises(ValueError, match="same rows"):
        drift.regions()


def test_no_share_is_given_without_a_clear_gap():
    same = cq.compare(explained(), explained(NEW, NEW_Y))
    assert same.table.share_of_gap.isna().all()
    assert "no clear difference" in repr(same)


def test_two_models_are_paired_across_libraries_and_each_wins_somewhere():
    a = explained(function=lambda X: model(X) + 0.6 * (X["c"] > 2.5))
    b = explained(
        pl.from_pandas(X[["c", "b", "a"]]),
        Y,
        lambda X: (model(X) + 0.9 * (X["b"] < 1.5)).to_numpy(),
    )
    both = cq.compare(a.save("a.clique"), b.save("b.clique"))
    assert both.paired
    assert both.difference == pytest.approx(b.baseline_loss.mean() - a.baseline_loss.mean())
    assert_close(both.table.b.sort_index(), b.summary()["mean"].sort_index())
    rules = both.regions().groupby("winner").rule.first()
    assert "b ≤ 1.5" in rules["a"]
    assert "c > 2.5" in rules["b"]
    dots = cq.plot.comparison(both).collections[-1].get_offsets()
    loss = b.baseline_loss.mean()
    assert_close(dots[:, 0], np.sqrt(loss + both.table.b) - np.sqrt(loss))


def test_unlabelled_runs_compare_predictions_and_effects():
    moved = cq.compare(explained(y=None), explained(NEW.assign(b=NEW.b + 0.5), None))
    assert moved.table.index[0] == "b"
    assert moved.table.share_of_gap.sum() == pytest.approx(1)
    assert "predictions moved" in repr(moved)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "absolute_error"}, "same loss"),
        ({"features": ["a", "b"]}, "different features: 'c'"),
        ({"grid": "midpoint"}, "same grid"),
        ({"reference": draw(500, 8)[0]}, "same reference"),
        ({"y": None}, "y to both"),
        ({"sample_weight": X.a}, "same sample_weight"),
    ],
)
def test_runs_that_cannot_be_compared_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        cq.compare(explained(), explained(**options))


def test_rows_outside_the_reference_get_a_note():
    assert not any("outside" in note for note in explained(NEW, NEW_Y).notes)
    reference = X.assign(town="Aix")
    odd = NEW.assign(
        a=NEW.a.mask(NEW.index < 100, 30), town=np.where(NEW.index < 150, "Bonn", "Aix")
    )
    (note,) = (
        note for note in explained(odd, NEW_Y, reference=reference).notes if "outside" in note
    )
    assert note.startswith("150 of 1,500 rows")
    assert "'town' (150), 'a' (100)" in note


def test_the_command_compares_saved_results(capsys):
    explained().save("a.clique")
    explained(NEW.assign(b=NEW.b * 2), NEW_Y).save("b.clique")
    assert main(["compare", "a.clique", "b.clique", "--json", "--out", "drift.html"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["paired"], found["differs"], found["features"][0]["feature"]) == (
        False,
        True,
        "b",
    )
    assert "carried by b" in Path("drift.html").read_text()
    assert main(["compare", "a.clique", "b.clique", "--out", "drift.html"]) == 1


def test_the_same_rows_in_another_order_are_paired():
    rows = X.assign(kind=np.resize(["u", None, "v"], len(X)), c=X.c.mask(X.c > 2.9))
    order = np.random.default_rng(0).permutation(len(X))
    first = explained(rows, reference=rows[:200])
    rival = {"function": lambda X: 2 * X["a"] + 2, "reference": rows[:200]}
    plain = cq.compare(first, explained(rows, **rival))
    shuffled = rows.iloc[order].reset_index(drop=True)
    found = cq.compare(first, explained(shuffled, Y.to_numpy()[order], **rival))
    assert found.paired
    assert_close(found.interval, plain.interval)
    pd.testing.assert_frame_equal(found.table, plain.table)


def test_a_comparison_that_would_mislead_is_refused_or_noted(tmp_path):
    exp = explained()
    with pytest.raises(ValueError, match="at least two rows"):
        cq.compare(exp[:1], exp[1:])
    with pytest.raises(IsADirectoryError, match=r"\.clique file"):
        cq.compare(tmp_path, exp)
    with pytest.raises(ValueError, match="1 and 2 target columns"):
        cq.compare(exp, explained(y=np.c_[Y, Y], function=lambda X: np.c_[model(X), model(X)]))
    assert "other targets" in repr(cq.compare(exp, explained(y=np.log(Y))))


def test_unlabelled_classes_are_compared_one_at_a_time():
    fitted = LogisticRegression().fit(X, pd.qcut(Y, 3, labels=False))
    sides = (X[X.a < 1.5], X[X.a > 2.5])
    with pytest.raises(ValueError, match="output="):
        cq.compare(*(explained(rows, None, fitted) for rows in sides))
    found = cq.compare(*(explained(rows, None, fitted, output=2) for rows in sides))
    assert found.table.index[0] == "a"


def test_rounding_error_is_no_finding():
    exact = 3.1 * X.a + 100
    exp = explained(y=exact, function=lambda X: 3.1 * X.a + 100 + 1e-13 * (X.b > 2))
    assert exp.significance().query("selected").index.tolist() == ["a"]
    assert exp.errors().empty
    assert exp.summary().direction["b"] == "none"
    found = cq.compare(exp, explained(y=exact, function=lambda X: 3.1 * X.a + 100))
    assert "no clear difference" in repr(found)
    assert found.regions().empty


def test_rounding_error_in_a_noisy_model_is_not_significant():
    exp = explained(y=Y + 1, function=lambda X: model(X) + 1 + 1e-15 * X.c)
    assert exp.significance().p_value["c"] >= 0.5


def test_a_loss_below_zero_has_no_ratio():
    found = explained(y=Y + 2 * (X.c > 2), loss=lambda y, p: (y - p) ** 2 - 1).errors().iloc[0]
    assert np.isnan(found.ratio)
    assert found.loss_inside - found.loss_outside == pytest.approx(4, abs=0.3)
    assert f"and {found.loss_outside:.3g} elsewhere, in the rows kept" in found.sentence


def test_too_few_rows_are_not_taken_for_even_errors(tmp_path):
    few = explained()[:30]
    with pytest.warns(cq.CliqueWarning, match="too few"):
        assert few.errors().empty
    assert "no clear pattern" not in cq.report(few, tmp_path / "few.html").read_text("utf-8")


def test_a_selection_does_not_claim_the_score_of_the_whole_run(tmp_path):
    exp = explained(pairs=1)
    few = cq.load(exp[:300][:100].save(tmp_path / "few.clique"))
    page = cq.report(few, tmp_path / "few.html").read_text("utf-8")
    for text in (repr(few), repr(few.pairs), page):
        assert "Over all 1,500 rows of the run" in text
        assert "On these rows" not in text
    assert "On these rows" in repr(exp[::-1])


def test_a_heatmap_of_unlabelled_rows_asks_for_cohorts():
    with pytest.raises(ValueError, match="no target to group by"):
        cq.plot.heatmap(explained(y=None))
