import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import RandomForestRegressor

import cliqueml as cq
from cliqueml._answers.regions.search import feature_regions
from cliqueml._stats.means import Design
from cliqueml._stats.slices import halves
from tests.samples import mixed, real_data, shown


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
        (lambda X: X.town.isin(["Aix", "Cork"]), "town is either Aix or Cork"),
        (lambda X: X.town.isna() | (X.town == "Bonn"), "town is either Bonn or missing"),
        (lambda X: X.flag, "flag is True"),
        (lambda X: X.maybe.isna(), "maybe is missing"),
        (lambda X: X.maybe.notna(), "maybe is not missing"),
        (lambda X: (X.maybe > 5).fillna(True), "maybe ≥ 6 (or missing)"),
        (lambda X: X.day > "2024-01-20", "day is after 2024-01-20"),
        (
            lambda X: (X["count"] < 4) & ~X.flag,
            {"count ≤ 3 and flag is False", "flag is False and count ≤ 3"},
        ),
        (lambda X: X["count"].between(2, 3), "count ≥ 2 and count ≤ 3"),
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
    assert region.sentence.startswith(f"x matters only where {region.rule}. There, going from")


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
    with pytest.warns(cq.CliqueWarning, match="at least 60 rows, and only 50 have"):
        assert exp[:50].regions().empty


def test_the_two_parts_keep_groups_together():
    groups = np.arange(500) // 7
    search, confirm = halves(Design(np.ones(500), groups))
    assert not set(groups[search]) & set(groups[confirm])
    assert len(search) + len(confirm) == 500
    assert abs(len(search) - 250) < 8


def normal_table(n):
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.normal(size=(n, 3)), columns=["x", "gate", "other"]), rng.normal(size=n)


def steeper(rows, slope=2**0.5):
    return rows.x * np.where(rows.gate > 0, slope, 1)


def test_a_modest_contrast_is_a_region_only_if_the_target_bears_it_out():
    X, noise = normal_table(4000)
    (region,) = cq.explain_fitted(steeper, X, steeper(X) + noise).regions().itertuples()
    assert (region.feature, region.by) == ("x", "gate")
    assert region.threshold == pytest.approx(0, abs=0.1)
    assert 1.25 < region.ratio < 2
    assert cq.explain_fitted(steeper, X, 1.2 * X.x + noise).regions().empty


def test_a_large_contrast_is_no_region_if_the_target_adds_up():
    X, noise = normal_table(1000)
    assert cq.explain_fitted(lambda rows: steeper(rows, 4), X).regions("x").by[0] == "gate"
    assert cq.explain_fitted(lambda rows: steeper(rows, 4), X, 3 * X.x + noise).regions().empty


@pytest.mark.parametrize("output", ["no", "yes"])
def test_class_labels_bear_out_a_modest_contrast(output):
    class Model(ClassifierMixin, BaseEstimator):
        classes_ = np.array(["no", "yes"])

        def fit(self, X, y):
            return self

        def predict_proba(self, rows):
            chance = 0.5 + 0.25 * steeper(rows.assign(x=np.tanh(2 * rows.x)), 1.6)
            return np.column_stack([1 - chance, chance])

    X, noise = normal_table(10_000)
    y = np.where(ndtr(noise) < Model().predict_proba(X)[:, 1], "yes", "no")
    (region,) = cq.explain_fitted(Model(), X, y, output=output).regions().itertuples()
    assert (region.feature, region.by) == ("x", "gate")


def test_a_region_that_is_only_noisier_is_not_found():
    X, noise = normal_table(2000)
    exp = cq.explain_fitted(lambda rows: rows.x, X, X.x + noise * np.where(X.gate > 0, 8, 0.1))
    assert exp.contrast("x", "gate", 0).ratio > 3
    assert exp.regions("x").empty


def test_a_result_without_effects_is_searched_on_its_values():
    X, noise = normal_table(1000)
    exp = cq.explain_fitted(lambda rows: steeper(rows, 4), X, steeper(X, 4) + noise)
    (region,) = feature_regions(replace(exp._result, effects=None, predictions=None), 0)
    assert region.rule.conditions[0].column == "gate"


def test_a_region_in_an_output_that_the_effects_do_not_follow_is_found():
    def model(rows):
        return np.column_stack([rows.other, steeper(rows, 4)])

    X, _ = normal_table(1000)
    assert cq.explain_fitted(model, X, model(X)).regions("x").by.tolist() == ["gate"]


def test_a_named_feature_is_searched_however_small():
    X, _ = normal_table(1000)
    exp = cq.explain_fitted(lambda rows: 100 * rows.other + steeper(rows, 4), X)
    assert exp.regions().empty
    assert exp.regions("x").by.tolist() == ["gate"]


def test_rows_are_matched_on_the_own_column_and_rules_use_the_others():
    X, noise = normal_table(1000)
    values = np.exp(X.gate + 0.1 * noise).to_numpy()[:, None]
    result = cq.explain_fitted(lambda rows: rows.x, X, features=["x"])._result
    result = replace(result, values=values, effects=None)
    assert cq.Explanation(result).regions("x").by.tolist() == ["gate"]
    centres = (X.x - X.gate).to_numpy()[:, None]  # The distance from similar rows is the gate.
    assert cq.Explanation(replace(result, centres=centres)).regions("x").empty


@pytest.mark.parametrize(
    ("groups", "reason"),
    [
        (np.arange(600) % 12, "only 12 groups, of which 6 can confirm"),
        (np.maximum(np.arange(600), 579), "keeping groups together leaves"),
    ],
)
def test_an_empty_result_says_when_groups_are_too_few(groups, reason):
    X, _ = normal_table(600)
    X["gate"] = groups % 4 - 2.5
    exp = cq.explain_fitted(lambda rows: steeper(rows, 4), X, features=["x"])
    assert exp.contrast("x", "gate", 0).ratio > 10
    exp = cq.Explanation(replace(exp._result, groups=groups))
    with pytest.warns(cq.CliqueWarning, match=reason):
        assert exp.regions().empty
    assert reason in shown(exp)
    assert reason in json.loads(shown(exp, "--json"))["why_no_regions"]
    assert reason in cq.report(exp, "report.html").read_text("utf-8")
