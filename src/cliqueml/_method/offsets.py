"""An offset moves each row's outputs on the model's link scale, whichever engine gave them."""

from dataclasses import dataclass, replace

import numpy as np

from cliqueml._method.links import Link
from cliqueml._method.reducers import Changes, Outputs
from cliqueml._typing import Array


@dataclass(frozen=True)
class Shift:
    """The offset takes the place of `start` in the model's raw score."""

    link: Link
    start: float = 0.0
    two_classes: bool = False

    def __call__(self, outputs: Array, offset: Array) -> Array:
        """Move ``(rows, outputs)`` by ``(rows,)``."""
        raw = self.link.inverted(outputs[:, 1:] if self.two_classes else outputs)
        link = self.link.with_first_class() if self.two_classes else self.link
        return link(raw + (offset - self.start)[:, None])

    def of_outputs(self, outputs: Outputs, offset: Array) -> Outputs:
        def moved(changes: Changes) -> Changes:
            shifted = self(changes.outputs, offset[changes.rows])
            return replace(changes, outputs=shifted, decision=_decide(shifted, changes.decision))

        prediction = self(outputs.prediction, offset)
        return replace(
            outputs,
            prediction=prediction,
            changes=map(moved, outputs.changes),
            sum_quadratics=outputs.sum_quadratics if self.link.slopes else None,
            decision=_decide(prediction, outputs.decision),
        )


def _decide(probabilities: Array, earlier: Array | None) -> Array | None:
    return None if earlier is None else np.eye(2)[probabilities.argmax(axis=1)]
