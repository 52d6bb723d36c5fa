"""No name can steer the terminal."""

import joblib
import numpy as np
import pandas as pd
import pytest

import cliqueml as cq
from cliqueml._cli import main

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


def forged_rows(mark):
    """A column, a level, a class and every row label each try to start a line."""
    rng = np.random.default_rng(0)
    name, level, label = (f"{word}{mark}FORGED" for word in ("size", "north", "yes"))
    X = pd.DataFrame({name: rng.normal(size=200), "site": [level, "south"] * 100})
    X = X.assign(twin=X[name]).set_axis([f"row {k}{mark}FORGED" for k in range(200)])
    return X, pd.Series(np.where((X.site == level) & (X[name] > -1), label, "no"), X.index)


def assert_unforged(texts):
    for text in texts:
        assert not any(line.lstrip().startswith("FORGED") for line in text.splitlines()), text
        assert text.replace("\n", "").isprintable()


@pytest.mark.parametrize("mark", ["\n", "\r\n", "\u2028"])
def test_no_name_starts_a_line_of_a_result(mark, recwarn):
    X, y = forged_rows(mark)
    name = X.columns[0]
    folds = cq.cross_fit("linear", X, y, cv=2, refit=True)
    exp = cq.explain(folds, X, y)
    names = (f"a{mark}FORGED", "b")
    shown = [
        exp,
        cq.explain("forest", X, task="anomaly", cv=2),
        cq.compare(exp, cq.explain("boosting", X, y, cv=folds.splits), names=names),
        exp.contrast(name, "site"),
        exp.contrast("site", name),
        cq.curves(folds.final_model, X, "site"),
        cq.curves(folds.final_model, X, name),
    ]
    assert all(repr(f"{mark}FORGED")[1:-1] in repr(one) for one in shown)
    assert_unforged([*map(repr, shown), *(str(warning.message) for warning in recwarn)])


def test_no_name_starts_a_line_of_a_command(capsys):
    X, y = forged_rows("\n")
    X.assign(y=y).rename_axis("id").reset_index().to_parquet("rows.parquet")
    joblib.dump(cq.cross_fit("linear", X, y, cv=2, refit=True).final_model, "model.pkl")
    trained = ["--model-file", "model.pkl", "--trust-model", "--reference", "rows.parquet"]
    for command in (
        ["explain", "rows.parquet", "--target", "y", "--preset", "linear", "--out", "out"],
        ["explain", "rows.parquet", "--drop", "y", "--task", "anomaly", "--out", "odd"],
        ["show", "out"],
        ["compare", "out", "out", "--names", "a\nFORGED", "b"],
        ["counterfactuals", "rows.parquet", *trained, "--target", "y", "--to", "no"],
    ):
        assert main(command) == 0
        out, err = capsys.readouterr()
        assert r"\nFORGED" in out
        assert_unforged([out, err])
