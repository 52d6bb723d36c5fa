"""One model's share of a sweep. It runs on a thread or on a Dask worker."""

from dataclasses import dataclass

import numpy as np

from cliqueml._engines.base import Block, Engine
from cliqueml._method.effects import Followed
from cliqueml._method.grids import Grid
from cliqueml._method.losses import Loss
from cliqueml._method.offsets import Shift
from cliqueml._method.reducers import Outputs, reduce_outputs
from cliqueml._method.replacements import Replacement
from cliqueml._models.calling.predictor import Predictor
from cliqueml._typing import Array


@dataclass(frozen=True)
class FoldJob:
    """All that a worker needs to explain rows with one model. `answers` names the reducers."""

    predictor: Predictor
    engine: Engine
    replacement: Replacement
    loss: Loss
    followed: Followed
    answers: tuple[str, ...]
    shift: Shift | None = None

    @property
    def grids(self) -> list[Grid]:
        return self.replacement.grids

    def reduce(self, outputs: Outputs, block: Block, width: int | None = None) -> dict[str, Array]:
        """`width` is the number of columns in an answer, if they are not the features."""
        truth = None if block.target is None else block.target.take(outputs.rows).truth()
        if self.shift is not None and block.offset is not None:
            outputs = self.shift.of_outputs(outputs, block.offset[outputs.rows])
        grids = self.grids if width is None else self.grids[:1] * width
        return reduce_outputs(outputs, truth, grids, self.loss, self.followed, self.answers)


def explain_rows(job: FoldJob, everything: Block, rows: Array) -> dict[str, Array]:
    """Evaluate some rows, and give each answer as ``(rows, ...)``, with the rows' "rarity"."""
    block = everything.take(rows)
    answers = {"rarity": np.zeros(len(rows))}
    with job.predictor.running():
        for outputs in job.engine.evaluate(block):
            answers["rarity"][outputs.rows] += outputs.rarity
            for name, part in job.reduce(outputs, block).items():
                if name not in answers:
                    answers[name] = np.empty((len(rows), *part.shape[1:]))
                answers[name][outputs.rows] = part
    if not all(np.isfinite(answers[name]).all() for name in job.answers):
        raise ValueError("The loss overflowed. Rescale the target, or check the model's outputs.")
    return answers
