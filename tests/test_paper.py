"""The paper's stable claims, and a quick run of the whole reproduction."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import (
    GradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)

import cliqueml as cq
from tests.samples import needs, real_data


@pytest.mark.parametrize(
    ("name", "model", "feature", "zero_region", "authors"),
    [
        ("and_gate", RandomForestClassifier(max_features=2), "v1", "v2 < -1/3", 0.009),
        ("corners", GradientBoostingClassifier(), "v1", "abs(v2) < 1/4", 0.037),
        ("corners", GradientBoostingClassifier(), "v2", "v1 < 0", 0.010),
        ("interaction", RandomForestRegressor(), "v1", "v3 < 0", 0.043),
    ],
)
def test_leakage_into_the_zero_regions_is_at_most_the_authors(
    name, model, feature, zero_region, authors
):
    X, y = getattr(cq.datasets, name)()
    size = cq.explain(model, X, y).to_frame()[feature].abs()
    assert size[X.eval(zero_region)].mean() / size.max() <= authors


def test_cement_matters_twice_as_much_in_young_concrete():
    exp = cq.explain(
        RandomForestRegressor(max_features=5), pd.read_csv(real_data("concrete.csv")), "Strength"
    )
    young, old = exp.contrast("Cement", "Age", 75).table["mean"]
    assert young / old == pytest.approx(2.15, rel=0.15)


def test_conifer_age_matters_far_more_at_warm_lichen_sites():
    exp = cq.explain(
        RandomForestClassifier(max_features=10), pd.read_csv(real_data("lichen.csv")), "LobaOreg"
    )
    cold, warm = exp.contrast("ACONIF", "MinTempAve", 65).table.mean_abs
    assert warm > 10 * cold


def test_pixel_x4y6_matters_most_for_3_and_9():
    exp = cq.explain(
        RandomForestClassifier(max_features=16), *cq.datasets.digits(), features=["x4y6"]
    )
    assert set(exp.summary(by="target")["mean"].nlargest(2).index.get_level_values(0)) == {3, 9}


def study(name):
    for module in ("shap", "lime", "phate", "xgboost"):
        needs(module)
    return needs(f"reproduce.{name}")


@pytest.fixture
def reproduce():
    return study("__main__").main


@pytest.mark.parametrize("correlation", [0, 0.5])
def test_the_correlated_data_follow_their_setting(correlation):
    correlated = study("correlated")
    X, y = correlated.simulate(correlation, seed=0)
    pairs = np.corrcoef(X.drop(columns="z").T)[np.triu_indices(100, 1)]
    assert pairs.mean() == pytest.approx(correlation, abs=0.03)
    assert X.v1.std() == pytest.approx(1, abs=0.07)
    assert (y - correlated.true_function(X)).std() == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize("share", [0, 0.5])
def test_a_switched_off_feature_leaks_as_far_as_the_model_uses_it(share):
    correlated = study("correlated")
    X, _ = correlated.simulate(0.5, seed=0, n_features=10)

    def model(rows):
        other_side = rows.assign(z=1 - rows.z)
        return correlated.true_function(rows) + share * correlated.true_function(other_side)

    values = cq.explain_fitted(model, X, model(X), features=correlated.SIGNAL).to_frame()
    assert correlated.off_over_on(values, X.z) == pytest.approx(share**2, rel=0.1)
    assert correlated.off_over_on(correlated.slopes(model, X), X.z) == pytest.approx(share)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
def test_the_true_regression_follows_each_loss_s_curve(loss):
    X, y = cq.datasets.interaction(2000)
    exp = cq.explain_fitted(
        lambda rows: rows.v1.where(rows.v3 > 0, rows.v2), X, y, loss=loss, grid="midpoint"
    )
    found = {"v1": X.v1, "active": X.v3 > 0, loss: exp.to_frame().v1}
    assert study("losses").distance(found, loss) < 0.03


@pytest.mark.parametrize("n_folds", [2, 10])
def test_clique_is_steadier_than_clip_with_few_folds_or_many(n_folds):
    X, y = cq.datasets.and_gate()
    folds = cq.cross_fit(RandomForestClassifier(10, max_features=2), X, y, cv=n_folds)
    clique = cq.explain(folds, X, y).to_frame().v1
    clip = cq.explain(folds, X, y, grid="permutation").to_frame().v1
    assert clique[y == 1].std() < clip[y == 1].std()
    assert clique[X.v2 < -1 / 3].abs().mean() / clique.abs().max() <= 0.009


def test_conifer_age_matters_far_more_at_warm_sites_for_xgboost_too():
    model = needs("xgboost").XGBClassifier(max_depth=4, learning_rate=0.05, n_estimators=60)
    exp = cq.explain(model, pd.read_csv(real_data("lichen.csv")), "LobaOreg", features=["ACONIF"])
    cold, warm = exp.contrast("ACONIF", "MinTempAve", 65).table.mean_abs
    assert warm > 5 * cold


@pytest.mark.parametrize(
    ("verdicts", "summary"),
    [
        (["yes", "yes"], "2 of 2 | yes |"),
        (["yes", "no, higher", "partly"], "1 of 3 | partly |"),
        (["no", "no, lower"], "0 of 2 | no |"),
    ],
)
def test_a_study_that_is_not_run_keeps_its_section_and_its_verdict(verdicts, summary, tmp_path):
    timing = study("timing")
    section = "\n".join(f"| A claim | 1 | 2 | {verdict} |" for verdict in verdicts)
    (tmp_path / "paper.md").write_text(f"# Old\n\n## {timing.__doc__[:-1]}\n\n{section}\n")
    page = study("page").write_page(tmp_path, {"timing": timing, "folds": study("folds")}, {})
    text = page.read_text(encoding="utf-8")
    assert section in text
    assert f"{timing.SUBJECT} | {summary}" in text
    assert text.count("| not run |") == 1


@pytest.mark.filterwarnings("ignore")
def test_a_quick_run_draws_every_figure_and_can_be_resumed(
    reproduce, tmp_path, capsys, monkeypatch
):
    arguments, page = ["--quick", "--work", str(tmp_path)], tmp_path / "quick" / "paper.md"
    real_data("concrete.csv")
    with monkeypatch.context() as patch:
        patch.delenv("CLIQUEML_DATA")
        reproduce([*arguments, "grid_size", "concrete"])
    assert "Missing: concrete.csv" in capsys.readouterr().err
    assert re.findall(r"\*\*Figure (\w+)", page.read_text()) == ["21"]
    reproduce(arguments)
    assert "grid_size" not in capsys.readouterr().err
    assert set(re.findall(r"\*\*Figure (\w+)", page.read_text())) == {
        *map(str, range(1, 24)),
        *(f"J{number}" for number in range(1, 6)),
        "A",
        "B",
    }
    assert len(list(page.parent.glob("images/paper/*.png"))) == 30
