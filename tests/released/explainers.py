"""Explainers whose pickles are frozen.

``python -m tests.released.explainers FOLDER`` saves each with its effects. A folder beside this file
holds one released version of the format: never write it again, and never change an explainer.
"""

import importlib
import pickle
import sys
from pathlib import Path

import scipy.sparse

import cliqueml as cq
from tests.released.programs import NEW, NEW_PLAIN, PLAIN, X, Y


def by_hand(rows):
    return (rows["size"] * rows["count"] + rows.depth.fillna(1) + (rows.soil == "clay")).to_numpy()


def of_matrix(rows):
    dense = rows.toarray()
    return dense[:, 0] * dense[:, 1] + dense[:, 2]


def booster():
    model = importlib.import_module("lightgbm").LGBMRegressor(n_estimators=5, min_child_samples=3)
    return model.set_params(verbose=-1).fit(X, Y).booster_


def explainers():
    own = importlib.import_module("tests.released.explainers")  # Not __main__, for the pickles.
    groups = {"feature_groups": {"ground": ["depth", "soil"]}, "features": ["size"]}
    sparse = scipy.sparse.csr_matrix
    return {
        "lightgbm": (cq.Explainer(booster(), X, pairs=2), NEW),
        "groups": (cq.Explainer(own.by_hand, X, loss="absolute_error", **groups), NEW),
        "permutation": (cq.Explainer(own.by_hand, X, grid="permutation", n_grid=5), NEW),
        "conditional": (cq.Explainer(own.by_hand, X, grid="conditional", n_grid=5), NEW),
        "sparse": (cq.Explainer(own.of_matrix, sparse(PLAIN)), sparse(NEW_PLAIN)),
    }


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir()
    for name, (explainer, rows) in explainers().items():
        found = explainer.explain(rows, Y)
        saved = (explainer, rows, found.values.tolist(), found.effects.tolist())
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(saved))
