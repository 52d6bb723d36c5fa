"""An offset moves each row's outputs on the model's link scale, whichever engine gave them."""

from dataclasses import dataclass, replace

import numpy as np

from cliqueml._question.links import EXP, Link
from cliqueml._question.reducers import Changes, Outputs
from cliqueml._typing import Array

#: The most by which the rounding of a model's probability may move the shifted one.
_MOST_ERROR = 1e-3


@dataclass(frozen=True)
class Shift:
    """The offset takes the place of `start` in the model's raw score.

    `precision` is the relative rounding of the model's outputs.
    """

    link: Link
    start: float = 0.0
    two_classes: bool = False
    precision: float = 0.0

    def __call__(self, outputs: Array, offset: Array) -> Array:
        """Move ``(rows, outputs)`` by ``(rows,)``."""
        raw = self.link.inverted(outputs[:, 1:] if self.two_classes else outputs)
        link = self.link.with_first_class() if self.two_classes else self.link
        return link(raw + (offset - self.start)[:, None])

    def _checked(self, outputs: Array, offset: Array) -> Array:
        """A probability that was rounded to nearly 1 no longer tells its raw score."""
        shifted = self(outputs, offset)
        if self.link.slopes or self.link is EXP:
            return shifted
        rows = np.flatnonzero(outputs[:, -1] > 0.99)
        lower = self(outputs[rows] * (1 - self.precision), offset[rows])
        if (np.abs(lower - shifted[rows]) > _MOST_ERROR).any():
            raise ValueError(
                "Without its offset, the model's probability is too near 1 to add an offset as low "
                f"as {offset[rows].min():g} exactly. Centre the offset on zero, and fit again."
            )
        return shifted

    def of_outputs(self, outputs: Outputs, offset: Array) -> Outputs:
        def moved(changes: Changes) -> Changes:
            shifted = self._checked(changes.outputs, offset[changes.rows])
            return replace(changes, outputs=shifted, decision=_decide(shifted, changes.decision))

        prediction = self._checked(outputs.prediction, offset)
        return replace(
            outputs,
            prediction=prediction,
            changes=map(moved, outputs.changes),
            sum_quadratics=outputs.sum_quadratics if self.link.slopes else None,
            decision=_decide(prediction, outputs.decision),
        )


def _decide(probabilities: Array, earlier: Array | None) -> Array | None:
    return None if earlier is None else np.eye(2)[probabilities.argmax(axis=1)]
