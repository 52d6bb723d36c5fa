"""Explainers whose pickles are frozen.

``python -m tests.released.explainers FOLDER`` saves each with its effects. A folder beside this file
holds one released version of the format: never write it again, and never change an explainer.
"""

import importlib
import pickle
import sys
from functools import partial
from pathlib import Path

import numpy as np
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


def chance(rows):
    return 1 / (1 + np.exp(1 - by_hand(rows)))


def after_selection(selector, rows):
    return selector.transform(rows).sum(axis=1).to_numpy()


def explainers():
    own = importlib.import_module("tests.released.explainers")  # Not __main__, for the pickles.
    groups = {"feature_groups": {"ground": ["depth", "soil"]}, "features": ["size"]}
    sparse = scipy.sparse.csr_matrix
    selector = cq.CliqueSelector("linear").fit(PLAIN, Y)
    return {
        "lightgbm": (cq.Explainer(booster(), X, pairs=2), NEW),
        "groups": (cq.Explainer(own.by_hand, X, loss="absolute_error", **groups), NEW),
        "permutation": (cq.Explainer(own.by_hand, X, grid="permutation", n_grid=5), NEW),
        "conditional": (cq.Explainer(own.by_hand, X, grid="conditional", n_grid=5), NEW),
        "classes": (cq.Explainer(own.chance, X, classes=[0, 1], class_weight={1: 3}), NEW),
        "selector": (cq.Explainer(partial(own.after_selection, selector), PLAIN), NEW_PLAIN),
        "sparse": (cq.Explainer(own.of_matrix, sparse(PLAIN)), sparse(NEW_PLAIN)),
    }


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir()
    for name, (explainer, rows) in explainers().items():
        target = (Y > 1).astype(int) if name == "classes" else Y
        found = explainer.explain(rows, target)
        results = (found.values, found.effects, found.summary()["mean"])
        saved = (explainer, rows, target, *(result.tolist() for result in results))
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(saved))
