"""One model's share of the work on pairs: their interactions, and what removing them costs.

The interaction of two features is ``D = f - E_j f - E_k f + E_jk f``, on the additive scale.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from cliqueml._data.table import Swaps
from cliqueml._data.target import class_positions
from cliqueml._engines.base import Block, model_may_refuse
from cliqueml._engines.prepared import Prepared
from cliqueml._engines.runs import Request, respond_to_all
from cliqueml._grids.grids import Grid
from cliqueml._messages import Mismatch
from cliqueml._models.calling.additive import AdditiveScale
from cliqueml._question.losses import DEVIANCES
from cliqueml._question.question import Question
from cliqueml._question.reducers import Changes, Outputs
from cliqueml._typing import Array

if TYPE_CHECKING:
    from cliqueml._engines.trees.engine import PlannedTrees

#: An interaction this small beside the scores is what rounding leaves of a true zero.
_ROUNDING = 1e-11


@dataclass(frozen=True)
class PairJob:
    """The interactions come from a walk of the `trees`, or else from predictions on the `grids`."""

    prepared: Prepared
    scale: AdditiveScale
    grids: Sequence[Grid]
    batch_rows: int
    trees: "PlannedTrees | None"

    def totals(self, everything: Block, rows: Array, pairs: Array, weights: Array) -> Array:
        """Give each pair's weighted sum of values over these rows."""
        block = everything.take(rows)
        return np.asarray(weights @ self.values(block, *self._interactions(block, pairs)))

    def answers(self, everything: Block, rows: Array, pairs: Array) -> dict[str, Array]:
        """Give each answer as ``(rows, ...)``."""
        block = everything.take(rows)
        own, found = self._interactions(block, pairs)
        return {
            "values": self.values(block, own, found),
            "effects": self.effects(block, own, found),
            "scores": own,
            "interactions": found.transpose(2, 0, 1),
        }

    def check_cell(self, everything: Block, row: int, pair: Array) -> None:
        """Raise `Mismatch` unless the model's own predictions give this row's interaction."""
        assert self.trees is not None
        block = everything.take(np.array([row]))
        with self.prepared.predictor.running(), model_may_refuse(Exception):
            own = self._mean(block, [])
            expected = self._predicted(block, own, pair[None])
        found, _ = self.trees.walk_pairs(block, pair[None])
        size = np.array([[1.0, np.abs(own).max(), np.abs(expected).max()]])
        if np.abs(found - expected).max() > 4 * self.trees.rounding(size):
            raise Mismatch("the faster one disagreed with the model's predict on a pair")

    def check_rows(self, everything: Block, rows: Array, pair: Array) -> None:
        """Raise `Mismatch` unless the walk of a pair gives the model's own outputs for these rows."""
        assert self.trees is not None
        block = everything.take(rows)
        predictor = self.prepared.predictor
        scale = self.prepared.question.scale
        with predictor.running():
            unchanged: Request = (np.arange(len(rows)), {})
            expected, _ = respond_to_all(predictor, block, [unchanged], scale, with_labels=False)
        _, raw = self.trees.walk_pairs(block, pair[None])
        found = predictor.on_scale(self.trees.ensemble.link(raw), scale)
        if not np.abs(found - expected).max() <= self.trees.rounding(expected):
            raise Mismatch("the model, as read, does not give its own predictions")

    def _interactions(self, block: Block, pairs: Array) -> tuple[Array, Array]:
        """Give the own scores ``(rows, scores)``, and the interactions ``(pairs, scores, rows)``."""
        with self.prepared.predictor.running():
            own = self._mean(block, [])
            if self.trees is None:
                found = self._predicted(block, own, pairs)
            else:
                found, _ = self.trees.walk_pairs(block, pairs)
        if found.shape[1] != own.shape[1]:
            raise Mismatch("its trees do not add up on the scale of its scores")
        if self.scale.name == "softmax score":  # Only the differences between those count.
            found = found - found.mean(axis=1, keepdims=True)
        found[np.abs(found) <= _ROUNDING * np.abs(own).max()] = 0
        return own, found

    def _predicted(self, block: Block, own: Array, pairs: Array) -> Array:
        """For any model: call it on the product of the two grids."""
        alone = {f: self._mean(block, [f]) for f in np.unique(pairs)}
        found = [own - alone[j] - alone[k] + self._mean(block, [j, k]) for j, k in pairs]
        return np.transpose(found, (0, 2, 1))

    def _mean(self, block: Block, features: list[int]) -> Array:
        """Give the weighted mean scores ``(rows, scores)`` over all combinations of these grids."""
        staged = self.prepared.predictor.stage(block.table)
        n_rows = len(block.rows)
        grids = [self.grids[f] for f in features]
        shape = [len(grid.weights) for grid in grids] or [1]
        n_cells = int(np.prod(shape))
        step = max(1, self.batch_rows // n_rows)
        total = np.zeros(1)
        for start in range(0, n_cells, step):
            slots = np.unravel_index(np.arange(start, min(start + step, n_cells)), shape)
            rows = np.tile(np.arange(n_rows), len(slots[0]))
            weights = np.ones(len(slots[0]))
            swaps: Swaps = {}
            for grid, chosen in zip(grids, slots, strict=False):
                swaps = {**swaps, **grid.swaps(np.repeat(chosen, n_rows))}
                weights = weights * grid.weights[chosen]
            scores = self.scale.scores(staged.batch(rows, swaps), block.rows[rows])
            total = total + np.tensordot(weights, scores.reshape(len(weights), n_rows, -1), 1)
        return total

    def values(self, block: Block, own: Array, interactions: Array) -> Array:
        """Give the rise in loss ``(rows, pairs)`` when each interaction is taken out of the scores."""
        n_pairs, _, n_rows = interactions.shape
        cells = np.flatnonzero(interactions.any(axis=1))
        pair, rows = np.divmod(cells, n_rows)
        prediction = self.scale.outputs(own)
        changed = self.scale.outputs(own[rows] - interactions[pair, :, rows])
        if self.prepared.question.loss.name in DEVIANCES and self.scale.name == "output":
            changed = np.maximum(changed, prediction[rows] / 100)
        no_slots = np.empty(0, np.intp)
        changes = Changes(
            slice(0, n_pairs),
            cells,
            rows,
            no_slots,
            no_slots,
            np.ones(1),
            changed,
            self._decision(changed),
        )
        outputs = Outputs(
            slice(None),
            prediction,
            iter([changes] if len(cells) else []),
            decision=self._decision(prediction),
        )
        return self.prepared.reduce(outputs, block, ["values"], n_pairs)["values"]

    def _decision(self, outputs: Array) -> Array | None:
        question = self.prepared.question
        if not question.loss.uses_labels:
            return None
        if not question.task.has_classes:
            return (outputs > (0 if question.scale == "margin" else 0.5)).astype(np.float64)
        return np.asarray(np.eye(outputs.shape[1])[outputs.argmax(axis=1)])

    def effects(self, block: Block, own: Array, interactions: Array) -> Array:
        """Give the interactions ``(rows, pairs)`` in the score that the run's effects follow."""
        question = self.prepared.question
        if question.against is None:
            return self._effects(question, block, own, interactions)
        first, second = (
            self._effects(replace(question, column=k, against=None), block, own, interactions)
            for k in (question.column, question.against)
        )
        is_one_ratio = self.scale.name == "log-odds" and interactions.shape[1] == 1
        return first if is_one_ratio else first - second

    def _effects(self, question: Question, block: Block, own: Array, interactions: Array) -> Array:
        predictor = self.prepared.predictor
        if question.blend is not None and self.scale.name == "output":
            return np.asarray(np.einsum("psr,s->rp", interactions, question.blend))
        columns = question.columns(
            self.scale.outputs(own) if block.target is None else block.target.truth()
        )
        # Scores are of the model's own classes.
        if question.task.has_classes and self.scale.name != "output":
            columns = class_positions(
                np.asarray(predictor.classes)[columns], np.asarray(predictor.own_classes)
            )
        if interactions.shape[1] == 1:
            signs = 2 * columns - 1 if question.task.has_classes else np.ones(len(own))
            picked = interactions[:, 0] * signs
        else:
            picked = interactions[:, columns, np.arange(len(own))]
        return np.asarray((picked * (columns >= 0)).T + 0.0)
