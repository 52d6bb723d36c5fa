"""What a folder's parts depend on, so that a rerun cannot mix in other results."""

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np

from cliqueml._answers.summary import diagnostics
from cliqueml._grids.replacements import Replacement
from cliqueml._stream.folder import TREES
from cliqueml._stream.job import Job
from cliqueml._stream.source import Part

_PROBES = 500


def manifest_of(job: Job, parts: list[Part], is_one_pass: bool) -> dict[str, Any]:
    """Describe the run. A refusal quotes the key that differs: "holds results for a different ..."."""
    sweeper = job.sweeper
    files = {part.file.name: part.file for part in parts}.values()
    return {
        "source": [
            [file.name, file.n_bytes, *(str(value.type) for value in file.constants.values())]
            for file in files
        ],
        "number of parts": len(parts),
        "target": job.layout.target,
        "choice of ids": list(job.layout.ids),
        "output": sweeper.question.column,
        "second output": sweeper.question.against,
        "scale": sweeper.question.link,
        "offset": job.layout.offset,
        "choice of features": [
            [str(one.feature.name), one.feature.columns] for one in sweeper.grids
        ],
        "setting": diagnostics.describe(replace(sweeper, failed={}), job.held_out),
        "grid or reference": _grid_digest(sweeper.replacement),
        "set of ties": sweeper.sets and _grid_digest(sweeper.sets),
        "choice of shapley": job.splitter and job.splitter.record,
        "reference": is_one_pass,  # Only then do the parts keep their sampled rows.
        **_probe_outputs(job, is_one_pass),
        TREES: job.sweeper.prepared[0].engine.digest(),
    }


def _probe_outputs(job: Job, on_reference: bool) -> dict[str, Any]:
    """Identify the model and the loss by their outputs, since pickles differ between runs.

    The probes are rows of the sample or the reference, and the same rows with every feature at a
    random grid value.
    """
    sweeper = job.sweeper
    data = job.held_out
    predictor = data.predictor
    table = sweeper.reference.table if on_reference else data.table
    rng = np.random.default_rng(0)
    rows = rng.permutation(table.n_rows)[:_PROBES]
    swaps = {
        j: swap
        for g in sweeper.grids
        for j, swap in g.swaps(rng.integers(len(g.weights), size=len(rows))).items()
    }
    probes = predictor.stage(table.take(rows))
    everyone = np.arange(len(rows))
    with predictor.running():
        own, changed = (
            predictor.predict(
                probes.batch(everyone, s), rows, as_labels=sweeper.question.loss.uses_labels
            )
            for s in ({}, swaps)
        )
    mixed = np.vstack([own, changed]) @ rng.normal(size=own.shape[1])
    truth = own if data.target is None else data.target.take(rows % data.table.n_rows).truth()
    return {
        "model": mixed.tolist(),
        "loss function": sweeper.question.loss(truth, changed).tolist(),
    }


def _grid_digest(replacement: Replacement) -> str:
    total = hashlib.sha256()
    for f, grid in enumerate(replacement.grids):
        total.update(grid.weights.tobytes())
        total.update(replacement.identity(f))
        for keys in grid.keys:
            total.update(repr(keys.keys[~keys.missing].tolist()).encode())
    return total.hexdigest()
