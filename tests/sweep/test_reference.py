import pickle

import numpy as np
import pandas as pd
import pytest

import cliqueml as cq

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


@pytest.mark.parametrize(("n_rows", "topics"), [(1, TOPICS[1:3]), (60, TOPICS)])
def test_the_notes_outlive_the_rows_and_all_but_one_are_saved(n_rows, topics):
    reference = table(400)
    X = reference[:n_rows].copy()
    X.loc[:2, "kind"] = "z"
    expected = cq.explain_fitted(
        model, X, model(X), reference=reference, features=list(reference)[:4]
    )
    assert [topic for topic in TOPICS if topic in " ".join(expected.notes)] == topics
    explainer = cq.Explainer(model, reference, features=list(reference)[:4])
    found = explainer.explain(X, model(X))
    assert found.notes == expected.notes
    assert found.settings == expected.settings
    notes = pickle.loads(pickle.dumps(explainer)).explain(X, model(X)).notes
    assert notes == tuple(note for note in expected.notes if TOPICS[0] not in note)


def test_the_saved_state_does_not_grow_with_the_rows():
    small, large = (len(pickle.dumps(cq.Explainer(model, table(n)))) for n in (2000, 20_000))
    assert large < 1.1 * small < 20_000


def test_near_copies_are_joined_only_through_leading_features():
    rng = np.random.default_rng(0)
    X = np.cumsum(rng.normal(size=(300, 5)) * [1, 0.41, 0.43, 0.46, 9], axis=1)
    assert np.corrcoef(X[:, 0], X[:, 3])[0, 1] < 0.89
    ends = cq.explain_fitted(lambda rows: rows @ [1, 0, 0, 2, 0], X)
    assert ends.settings["collinear_sets"] == [["x2", "x3"], ["x0", "x1"]]
    joined = cq.explain_fitted(lambda rows: rows @ [1, 1, 0, 2, 0], X)
    assert joined.settings["collinear_sets"] == [["x0", "x1", "x2", "x3"]]
