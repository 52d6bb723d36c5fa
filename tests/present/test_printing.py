"""No name can steer the terminal."""

import numpy as np
import pandas as pd

import cliqueml as cq

NAME = "red\x1b[31m\x07\x9b"


def test_control_characters_in_names_are_spelled_out(recwarn):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({NAME: rng.normal(size=80), "level": [NAME, "b"] * 40})
    X["twin"] = X[NAME]

    def model(rows):
        return rows[NAME] + rows.twin + (rows.level == NAME)

    exp = cq.explain_fitted(model, X, model(X))
    other = cq.explain_fitted(lambda rows: rows[NAME], X, model(X))
    shown = [exp, cq.compare(exp, other), cq.curves(model, X, NAME), exp.contrast(NAME, "level")]
    assert all(r"red\x1b[31m\x07\x9b" in str(one) for one in shown)
    for one in [*shown, *(warning.message for warning in recwarn)]:
        assert str(one).replace("\n", "").isprintable()
