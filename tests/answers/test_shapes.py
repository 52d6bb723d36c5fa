"""A direction follows the model's main move, and common rows lead the sentences."""

import numpy as np
import pandas as pd
import pytest

import cliqueml as cq

RNG = np.random.default_rng(0)
X = pd.DataFrame({"age": RNG.uniform(0, 100, 2000), "other": RNG.normal(size=2000)})


def test_a_large_fall_below_the_lower_quartile_is_not_called_up():
    exp = cq.explain_fitted(lambda X: np.interp(X.age, [0, 15, 20, 80], [100, 100, 0, 18]), X)
    assert exp.summary().direction["age"] in ("down", "mixed")
    assert exp.summary(by=X.other > 0).direction[:, "age"].isin(["down", "mixed"]).all()


@pytest.mark.parametrize(("sign", "words"), [(1, "lowest"), (-1, "highest")])
def test_a_u_and_a_peak_are_named(sign, words):
    exp = cq.explain_fitted(lambda X: sign * np.abs(X.age - 50), X)
    assert f"age: the prediction is {words} in the middle, at " in repr(exp)


def test_a_grade_whose_curve_only_falls_is_down():
    rows = X.assign(grade=RNG.choice([1, 2, 3], 2000, p=[0.12, 0.65, 0.23]))
    exp = cq.explain_fitted(lambda X: -5.0 * (X.grade > 1) + 0.1 * X.other * X.grade, rows)
    assert exp.summary().direction["grade"] == "down"


def test_a_missing_value_that_matters_is_said_with_its_size():
    rows = X.assign(age=X.age.mask(X.index % 20 == 0))
    exp = cq.explain_fitted(lambda X: X.age.fillna(150), rows)
    said = repr(exp).partition("A missing value raises it by ")[2].split()[0]
    assert float(said.rstrip(",")) == pytest.approx(150 - rows.age.mean(), abs=0.5)


def test_a_rare_level_does_not_lead_the_sentence():
    rows = X.assign(shop=np.where(X.index < 6, "rare", np.where(X.other > 0, "north", "south")))
    exp = cq.explain_fitted(lambda X: X.shop.map({"rare": 50, "north": 10, "south": 0}), rows)
    assert "shop: being north rather than south raises the prediction by 10." in repr(exp)


def test_a_rare_class_does_not_lead_the_sentence():
    y = np.where(X.age > 99.8, "a rare one", np.where(X.age > 50, "old", "young"))
    (line,) = [
        one for one in repr(cq.explain("linear", X, y, cv=2)).split("\n") if one[:4] == "age:"
    ]
    assert "rare" not in line.partition(";")[0]
