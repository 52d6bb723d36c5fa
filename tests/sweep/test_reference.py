import pickle

import numpy as np
import pandas as pd
import pytest

import cliqueml as cq

TOPICS = ["also in reference", "well outside"]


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


@pytest.mark.parametrize(("n_rows", "topics"), [(1, TOPICS[1:]), (60, TOPICS)])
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
