"""What a folder of parts depends on, so that a rerun cannot mix in other results."""

import hashlib
from typing import Any

import numpy as np

from cliqueml._method.replacements import Replacement
from cliqueml._models.held_out import HeldOut
from cliqueml._run import diagnostics
from cliqueml._run.sweeper import Sweeper
from cliqueml._stream.folder import TREES
from cliqueml._stream.source import Part, reading
from cliqueml._stream.storage import Location
from cliqueml._workers import Workers

NEWEST_VERSION = 3
_PROBES = 500


def source_identity(parts: list[Part], workers: Workers, version: int) -> list[list[Any]]:
    """Name the files. Since version 2, each part has the checksums of the bytes that it read."""
    files = list({part.file.name: part.file for part in parts}.values())
    if version == 1:
        digests = workers.map(_file_digest, [(file.location,) for file in files])
        return [[file.name, one] for file, one in zip(files, digests, strict=True)]
    return [
        [file.name, file.n_bytes, *(str(value.type) for value in file.constants.values())]
        for file in files
    ]


def _file_digest(location: Location) -> str:
    with reading(location), location.open() as file:
        total = hashlib.sha256()
        while block := file.read(2**23):
            total.update(block)
    return total.hexdigest()


def method(plan: Sweeper, held_out: HeldOut, on_reference: bool) -> dict[str, Any]:
    return {
        "choice of features": [[str(one.feature.name), one.feature.columns] for one in plan.grids],
        "setting": diagnostics.describe(plan, held_out),
        "grid or reference": _grid_digest(plan.replacement),
        **_behaviour(plan, held_out, on_reference),
        TREES: plan.prepared[0].engine.digest(),
    }


def _behaviour(plan: Sweeper, data: HeldOut, on_reference: bool) -> dict[str, Any]:
    """Identify the model and the loss by their outputs, since pickles differ between runs.

    The probes are rows of the sample or the reference, and the same rows with every feature at a
    random grid value.
    """
    predictor = data.predictor
    table = plan.reference.table if on_reference else data.table
    rng = np.random.default_rng(0)
    rows = rng.permutation(table.n_rows)[:_PROBES]
    swaps = {
        j: swap
        for g in plan.grids
        for j, swap in g.swaps(rng.integers(len(g.weights), size=len(rows))).items()
    }
    probes = predictor.stage(table.take(rows))
    everyone = np.arange(len(rows))
    with predictor.running():
        own, changed = (
            predictor.predict(
                probes.batch(everyone, s), rows, as_labels=plan.question.loss.uses_labels
            )
            for s in ({}, swaps)
        )
    mixed = np.vstack([own, changed]) @ rng.normal(size=own.shape[1])
    truth = own if data.target is None else data.target.take(rows % data.table.n_rows).truth()
    return {"model": mixed.tolist(), "loss function": plan.question.loss(truth, changed).tolist()}


def _grid_digest(replacement: Replacement) -> str:
    total = hashlib.sha256()
    for f, grid in enumerate(replacement.grids):
        total.update(grid.weights.tobytes())
        total.update(replacement.identity(f))
        for keys in grid.keys:
            total.update(repr(keys.keys[~keys.missing].tolist()).encode())
    return total.hexdigest()
