"""The paper's stable claims, and a quick run of the whole reproduction."""

import re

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


@pytest.fixture
def reproduce():
    for module in ("shap", "lime", "phate"):
        needs(module)
    return needs("reproduce.__main__").main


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
        "A",
        "B",
    }
    assert len(list(page.parent.glob("images/paper/*.png"))) == 25
