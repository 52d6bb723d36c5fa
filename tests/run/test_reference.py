import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import cliqueml as cq
from cliqueml._data.dataset import gather
from cliqueml._explained import explained
from cliqueml._models.held_out import hold_out_all
from cliqueml._run.options import check_resources, check_sweep
from cliqueml._run.plan import plan_fitted
from cliqueml._run.reference import Reference
from cliqueml._run.sweep import sweep

TOPICS = ["also in reference", "well outside", "collinear"]


def table(n, seed=0):
    rng = np.random.default_rng(seed)
    a = rng.normal(size=n)
    columns = {
        "a": a,
        "twin": -2 * a,
        "skewed": rng.lognormal(sigma=1.5, size=n),
        "kind": pd.Categorical(rng.choice(["x", "y"], n), ["x", "y", "z"]),
        "id": [f"row {seed} {i}" for i in range(n)],
    }
    return pd.DataFrame(columns)


def model(rows):
    return 3 * rows.a + rows.skewed


def without_rows(X, reference):
    data = gather(X, model(X))
    held_out = hold_out_all(model, data, "auto", None)
    options = check_sweep({})
    plan = plan_fitted(held_out, data, options, check_resources(1, None, False, 0), reference)
    plan.reference.forget_rows(plan.grids, ())
    return data, plan, sweep(plan, held_out)


@pytest.mark.parametrize(("n_rows", "topics"), [(1, TOPICS[1:3]), (60, TOPICS)])
def test_the_notes_outlive_the_rows_and_all_but_one_are_saved(n_rows, topics):
    reference = table(400)
    X = reference[:n_rows].copy()
    X.loc[:2, "kind"] = "z"
    expected = cq.explain_fitted(model, X, model(X), reference=reference)
    assert [topic for topic in TOPICS if topic in " ".join(expected.notes)] == topics
    data, plan, result = without_rows(X, reference)
    found = cq.Explanation(explained(data, plan, result, np.ones(n_rows), None))
    assert found.notes == expected.notes
    assert found.settings == expected.settings
    saved = pickle.dumps(plan.reference.state())
    assert b"cliqueml" not in saved
    restored = replace(plan, reference=Reference.from_state(pickle.loads(saved)))
    notes = cq.Explanation(explained(data, restored, result, np.ones(n_rows), None)).notes
    assert notes == tuple(note for note in expected.notes if TOPICS[0] not in note)


def test_the_saved_state_does_not_grow_with_the_rows():
    X = table(2, seed=1)
    states = [without_rows(X, table(n))[1].reference.state() for n in (2000, 20_000)]
    small, large = (len(pickle.dumps(state)) for state in states)
    assert large < 1.1 * small < 10_000


def test_near_copies_are_joined_only_through_leading_features():
    rng = np.random.default_rng(0)
    X = np.cumsum(rng.normal(size=(300, 5)) * [1, 0.41, 0.43, 0.46, 9], axis=1)
    assert np.corrcoef(X[:, 0], X[:, 3])[0, 1] < 0.89
    ends = cq.explain_fitted(lambda rows: rows @ [1, 0, 0, 2, 0], X)
    assert ends.settings["collinear_sets"] == [["x2", "x3"], ["x0", "x1"]]
    joined = cq.explain_fitted(lambda rows: rows @ [1, 1, 0, 2, 0], X)
    assert joined.settings["collinear_sets"] == [["x0", "x1", "x2", "x3"]]
