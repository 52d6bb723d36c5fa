"""What a folder of parts depends on, so that a rerun cannot mix in other results."""

from __future__ import annotations

import hashlib
from typing import Any

import numpy as np

from cliqueml._engines.base import Engine
from cliqueml._method.grids import Grid
from cliqueml._run.sweep import Rows

_PROBES = 500


def behaviour(engine: Engine, data: Rows) -> dict[str, Any]:
    """Identify the model and the loss by their outputs, since pickles differ between runs.

    The probes are sampled rows, and rows in which every feature takes a random grid value.
    Trees are also identified node by node.
    """
    predictor, loss, grids = engine.question.predictor, engine.question.loss, engine.question.grids
    rng = np.random.default_rng(0)
    rows = rng.permutation(data.table.n_rows)[:_PROBES]
    swaps = {
        j: swap
        for g in grids
        for j, swap in g.swaps(rng.integers(len(g.weights), size=len(rows))).items()
    }
    probes = predictor.stage(data.table.take(rows))
    everyone = np.arange(len(rows))
    with predictor.running():
        own, changed = (
            predictor.predict(probes.batch(everyone, s), rows, as_labels=loss.uses_labels)
            for s in ({}, swaps)
        )
    mixed = np.vstack([own, changed]) @ rng.normal(size=own.shape[1])
    truth = own if data.target is None else data.target.truth(rows)
    return {
        "model": mixed.tolist(),
        "set of trees": _tree_digest(engine),
        "loss function": loss(truth, changed).tolist(),
    }


def _tree_digest(engine: Engine) -> str | None:
    if (ensemble := getattr(engine, "ensemble", None)) is None:
        return None
    trees = ensemble.trees
    parts = (trees.column, trees.threshold[trees.column >= 0], trees.values[trees.column < 0])
    return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()


def grid_digest(grids: list[Grid]) -> str:
    digest = hashlib.sha256()
    for grid in grids:
        digest.update(grid.weights.tobytes())
        digest.update(b"" if grid.slot_of_row is None else grid.slot_of_row.tobytes())
        for keys in grid.keys:
            digest.update(repr(keys.keys[~keys.missing].tolist()).encode())
    return digest.hexdigest()
