import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor

import cliqueml as cq
from cliqueml._analysis.means import Design
from cliqueml._analysis.regions import _halves
from tests.samples import mixed, real_data


@pytest.mark.parametrize(
    ("name", "feature", "gate", "cuts", "sign"),
    [
        ("and_gate", "v1", "v2", [-1 / 3], ">"),
        ("corners", "v1", "v2", [-0.25, 0.25], " or "),
        ("corners", "v2", "v1", [0], ">"),
        ("interaction", "v1", "v3", [0], ">"),
        ("interaction", "v2", "v3", [0], "≤"),
    ],
)
def test_the_gates_of_the_simulations_are_recovered(name, feature, gate, cuts, sign):
    regions = cq.explain("forest", *getattr(cq.datasets, name)(), cv="oob").regions()
    assert regions.ratio.is_monotonic_decreasing
    region = regions.set_index("feature").loc[feature]
    assert [region.by, region.by2][: len(cuts)] == [gate] * len(cuts)
    assert [region.threshold, region.threshold2][: len(cuts)] == pytest.approx(cuts, abs=0.1)
    assert sign in region.rule
    assert region.sentence.startswith(f"{feature} matters")
    assert region.ci_low <= region.ratio <= region.ci_high


def test_lichen_s_conifer_age_matters_where_it_is_warm():
    exp = cq.explain("forest", pd.read_csv(real_data("lichen.csv")), "LobaOreg")
    region = exp.regions("ACONIF").iloc[0]
    assert {"MinTempAve", "AmbVapPressAve"} <= {region.by, *region.alternatives}
    assert region.ratio > 5


@pytest.mark.parametrize(
    ("gate", "rule"),
    [
        (lambda X: X.town.isin(["Aix", "Cork"]), "town is one of {Aix, Cork}"),
        (lambda X: X.town.isna() | (X.town == "Bonn"), "town is one of {Bonn, missing}"),
        (lambda X: X.flag, "flag is True"),
        (lambda X: X.maybe.isna(), "maybe is missing"),
        (lambda X: X.maybe.notna(), "maybe is not missing"),
        (lambda X: (X.maybe > 5).fillna(True), "maybe > 5.5 (or missing)"),
        (lambda X: X.day > "2024-01-20", "day > 2024-01-20"),
        (
            lambda X: (X["count"] < 4) & ~X.flag,
            {"count ≤ 3.5 and flag is False", "flag is False and count ≤ 3.5"},
        ),
        (lambda X: X["count"].between(2, 3), "count > 1.5 and count ≤ 3.5"),
    ],
)
def test_rules_use_levels_gaps_dates_and_two_conditions(gate, rule):
    X, rng = mixed(1500)[0], np.random.default_rng(1)
    X = X.assign(
        x=rng.normal(size=1500),
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 40, 1500), "D"),
    )
    exp = cq.explain_fitted(lambda rows: rows.x * gate(rows).to_numpy(bool), X, features=["x"])
    (region,) = exp.regions().itertuples()
    assert region.rule in ({rule} if isinstance(rule, str) else rule)
    assert (region.n_inside, region.n_outside) == (gate(X).sum(), 1500 - gate(X).sum())
    assert region.sentence.startswith(f"x matters only where {region.rule}; there, going from")


def test_a_correlate_of_the_feature_is_not_a_region():
    rng = np.random.default_rng(0)
    x = rng.exponential(size=3000)
    X = pd.DataFrame({"x": x, "echo": x + 0.2 * rng.normal(size=3000)})
    exp = cq.explain_fitted(lambda rows: rows.x, X, grid="midpoint")
    assert exp.contrast("x", "echo", 2.5).ratio > 4
    assert exp.regions().empty


@pytest.mark.parametrize("seed", range(3))
def test_additive_data_has_no_region(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(400, 4)) + rng.normal(size=(400, 1))
    y = X[:, 0] + X[:, 1] + 0.3 * rng.normal(size=400)
    assert cq.explain(RandomForestRegressor(60), X, y, cv="oob").regions().empty


def test_a_rule_is_not_built_on_the_feature_s_own_group_or_an_unused_column():
    X, y = cq.datasets.interaction()
    model = RandomForestRegressor(20, random_state=0).fit(*cq.datasets.interaction(random_state=1))
    exp = cq.explain_fitted(model, X.assign(leak=X.v3 > 0), y, features={"pair": ["v1", "v4"]})
    assert exp.regions()[["by", "alternatives"]].values.tolist() == [["v3", ()]]
    assert exp[:50].regions().empty


def test_the_two_parts_keep_groups_together():
    groups = np.arange(500) // 7
    search, confirm = _halves(Design(np.ones(500), groups))
    assert not set(groups[search]) & set(groups[confirm])
    assert len(search) + len(confirm) == 500
    assert abs(len(search) - 250) < 8
