"""What a folder of parts depends on, so that a rerun cannot mix in other results."""

import hashlib
from typing import Any

import numpy as np

from cliqueml._method.replacements import Replacement
from cliqueml._run.plan import Plan

_PROBES = 500


def behaviour(plan: Plan) -> dict[str, Any]:
    """Identify the model and the loss by their outputs, since pickles differ between runs.

    The probes are sampled rows, and rows in which every feature takes a random grid value.
    """
    data = plan.held_out
    predictor = data.predictor
    rng = np.random.default_rng(0)
    rows = rng.permutation(data.table.n_rows)[:_PROBES]
    swaps = {
        j: swap
        for g in plan.grids
        for j, swap in g.swaps(rng.integers(len(g.weights), size=len(rows))).items()
    }
    probes = predictor.stage(data.table.take(rows))
    everyone = np.arange(len(rows))
    with predictor.running():
        own, changed = (
            predictor.predict(probes.batch(everyone, s), rows, as_labels=plan.loss.uses_labels)
            for s in ({}, swaps)
        )
    mixed = np.vstack([own, changed]) @ rng.normal(size=own.shape[1])
    truth = own if data.target is None else data.target.take(rows).truth()
    return {"model": mixed.tolist(), "loss function": plan.loss(truth, changed).tolist()}


def grid_digest(replacement: Replacement) -> str:
    digest = hashlib.sha256()
    for f, grid in enumerate(replacement.grids):
        digest.update(grid.weights.tobytes())
        digest.update(replacement.identity(f))
        for keys in grid.keys:
            digest.update(repr(keys.keys[~keys.missing].tolist()).encode())
    return digest.hexdigest()
