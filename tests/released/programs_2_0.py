"""Programs written against 2.0.0, which use what its formats added.

``python -m tests.released.programs_2_0 FOLDER`` saves their results. Never change a program.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import cliqueml as cq

STEPS = np.arange(120)
X = pd.DataFrame({"first": np.sin(STEPS), "second": np.cos(STEPS**2), "age": STEPS % 7})
X["total"] = X["first"] + X.second
Y = (X.total + 0.1 * X.age + np.sin(STEPS**3) / 4).rename("price")
DAYS = pd.date_range("2024-01-01", periods=len(X))


def formula(rows):
    return (rows.total + 0.1 * rows.age * rows["first"]).to_numpy()


EXPLANATIONS = {
    "sets": lambda: cq.explain("linear", X, Y, shapley=True, stability=True, pairs=1),
    "classes": lambda: cq.explain("linear", X, Y > 0.5, shapley=True, scale="link"),
    "days": lambda: cq.explain_fitted(formula, X.set_axis(DAYS), (Y + STEPS / 30).to_numpy()),
}


def stream(folder):
    """Stream from ``folder / "rows.parquet"``, which it writes."""
    X.assign(price=Y).to_parquet(folder / "rows.parquet")
    options = {"target": "price", "reference": X, "shapley": True}
    return cq.explain_dataset(formula, folder / "rows.parquet", folder / "streamed", **options)


def answers(explanation):
    found = {"values": explanation.values, "effects": explanation.effects}
    found["sets"] = explanation.together.values
    found["p_values"] = explanation.significance().p_value.sort_index().to_numpy()
    if explanation.shapley is not None:
        found["shapley"] = np.column_stack([explanation.shapley, explanation.base_value])
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder = Path(sys.argv[1])
    folder.mkdir()
    arrays = {}
    for name, program in EXPLANATIONS.items():
        explanation = program()
        explanation.save(folder / f"{name}.clique")
        arrays |= {f"{name}-{key}": value for key, value in answers(explanation).items()}
    np.savez_compressed(folder / "arrays.npz", **arrays)
    stream(folder)
