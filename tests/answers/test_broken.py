"""A comparison names the columns that have broken, whether or not the prediction moved."""

import json

import numpy as np
import pandas as pd
import pytest

import cliqueml as cq
from cliqueml._cli import main


def week(seed, n=300):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.normal(40, 10, n),
            "income": rng.lognormal(10, 0.5, n),
            "plan": rng.choice(["basic", "plus"], n),
            "month": seed,
        }
    )


EXPLAINER = cq.Explainer(lambda rows: rows.age, week(1))
BEFORE = EXPLAINER.explain(week(1))


@pytest.mark.parametrize(
    ("change", "sentence"),
    [
        ({"income": np.nan}, "income is missing in 100% of the rows"),
        ({"income": 0.0}, "income is stuck at 0"),
        ({"income": lambda rows: rows.income * 100}, "income is about 100 times its earlier size"),
        (
            {"plan": lambda rows: rows.plan.mask(rows.index < 60, "PLUS")},
            "PLUS, in 20% of the rows",
        ),
    ],
)
def test_a_fault_is_named_everywhere(change, sentence, capsys):
    after = EXPLAINER.explain(week(1).assign(**change))
    comparison = cq.compare(BEFORE, after)
    assert comparison.broken == list(change)
    assert not comparison.differs
    assert sentence in repr(comparison)
    assert sentence in cq.report(comparison)
    assert (
        main(["compare", str(BEFORE.save("a.clique")), str(after.save("b.clique")), "--json"]) == 0
    )
    found = json.loads(capsys.readouterr().out)
    assert (found["differs"], list(found["broken"])) == (False, list(change))


@pytest.mark.parametrize("seed", range(2, 8))
def test_a_new_month_and_a_drift_are_no_faults(seed):
    rows = week(seed)
    comparison = cq.compare(BEFORE, EXPLAINER.explain(rows.assign(age=rows.age + 5)))
    assert comparison.differs
    assert comparison.broken == []
