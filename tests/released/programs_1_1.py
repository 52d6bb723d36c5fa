"""Programs that use what release 1.1.0 added, through its public names alone.

``python -m tests.released.programs_1_1 FOLDER`` saves their results. The folders ``1.1.0`` and
``1.2.0`` were written by those releases: never write them again, and never change a program.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from sklearn import linear_model

import cliqueml as cq
from tests.released.programs import NEW, NEW_Y, PLAIN, THREE, TWO, WEIGHTS, X, Y, forest, formula

COUNTS = np.round(np.exp(Y / 2))
TIMES = np.column_stack([np.exp(Y / 2), np.arange(60) % 4 > 0])


def rate(rows):
    return np.exp(rows["size"] / 2)


#: A name starts with the optional library that its program needs, if there is one.
EXPLANATIONS = {
    "pairs": lambda: cq.explain(forest(), PLAIN, Y, cv=3, pairs=[("size", "count")]),
    "one-class": lambda: cq.explain(forest("Classifier"), PLAIN, THREE, cv=3, output=2),
    "conditional": lambda: cq.explain(linear_model.Ridge(), PLAIN, Y, grid="conditional"),
    "named-groups": lambda: cq.explain("linear", X, TWO, feature_groups={"g": ["soil", "depth"]}),
    "poisson": lambda: cq.explain(linear_model.PoissonRegressor(), PLAIN, COUNTS, loss="poisson"),
    "offset": lambda: cq.explain_fitted(
        rate, PLAIN, COUNTS, loss="poisson", offset=np.log(WEIGHTS)
    ),
    "pinball": lambda: cq.explain_fitted(formula, NEW, NEW_Y, reference=X, loss=("pinball", 0.8)),
    "fitted-weights": lambda: cq.explain_fitted(
        formula, NEW, NEW_Y, sample_weight=WEIGHTS, groups=np.arange(60) // 5
    ),
    "sksurv-cox": lambda: cq.explain("linear", PLAIN, TIMES, task="survival", cv=3),
}


def answers(explanation):
    """Give the numbers that such a program reads."""
    found = {name: getattr(explanation, name) for name in ("values", "effects", "predictions")}
    found["p_values"] = explanation.significance().p_value.sort_index().to_numpy()
    found["means"] = explanation.summary()["mean"].sort_index().to_numpy()
    comparison = cq.compare(explanation[:30], explanation[30:])
    found["gap"] = np.array([comparison.loss_difference, *comparison.loss_interval])
    if explanation.pairs is not None:
        found["pairs"] = np.column_stack([explanation.pairs.values, explanation.pairs.effects])
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    arrays = {}
    for name, program in EXPLANATIONS.items():
        explanation = program()
        explanation.save(folder / f"{name}.clique")
        arrays |= {f"{name}-{key}": value for key, value in answers(explanation).items()}
    np.savez_compressed(folder / "arrays.npz", **arrays)
