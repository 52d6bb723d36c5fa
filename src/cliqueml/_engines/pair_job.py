"""One model's share of the work on pairs: their interactions, and what removing them costs.

The interaction of two features is ``D = f - E_j f - E_k f + E_jk f``, on the additive scale.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

import numpy as np

from cliqueml._data.table import Swaps
from cliqueml._data.target import class_positions
from cliqueml._engines.base import Block, model_may_refuse
from cliqueml._engines.prepared import Prepared
from cliqueml._grids.grids import Grid
from cliqueml._messages import Mismatch
from cliqueml._models.calling.additive import AdditiveScale
from cliqueml._models.calling.predictor import Predictor
from cliqueml._question.losses import DEVIANCES
from cliqueml._question.question import Question
from cliqueml._question.reducers import Changes, Outputs
from cliqueml._typing import Array

#: An interaction this small beside the scores is what rounding leaves of a true zero.
_ROUNDING = 1e-11
_CHECKED_PREDICTIONS = 5000


@runtime_checkable
class Interactions(Protocol):
    def interactions(self, block: Block, pairs: Array) -> Array:
        """Give ``(pairs, scores, rows)``, for ``(pairs, 2)`` positions among the features."""


@dataclass(frozen=True)
class PredictedInteractions:
    """For any model: call it on the product of the two grids."""

    predictor: Predictor
    scale: AdditiveScale
    grids: Sequence[Grid]
    batch_rows: int

    def interactions(self, block: Block, pairs: Array) -> Array:
        own = self._mean(block, [])
        alone = {f: self._mean(block, [f]) for f in np.unique(pairs)}
        found = [own - alone[j] - alone[k] + self._mean(block, [j, k]) for j, k in pairs]
        return np.transpose(found, (0, 2, 1))

    def _mean(self, block: Block, features: list[int]) -> Array:
        """Give the weighted mean scores ``(rows, scores)`` over all combinations of these grids."""
        staged = self.predictor.stage(block.table)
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


@dataclass(frozen=True)
class PairJob:
    """`source` gives the interactions. `by_predict` is the plain way, which checks any other."""

    prepared: Prepared
    scale: AdditiveScale
    source: Interactions
    by_predict: PredictedInteractions

    def own_scores(self, block: Block) -> Array:
        staged = self.prepared.predictor.stage(block.table)
        return self.scale.scores(staged.batch(np.arange(len(block.rows)), {}), block.rows)

    def interactions(self, block: Block, own: Array, pairs: Array) -> Array:
        """Give ``(pairs, scores, rows)``. Only the differences between softmax scores count."""
        found = self.source.interactions(block, pairs)
        if found.shape[1] != own.shape[1]:
            raise Mismatch("its trees do not add up on the scale of its scores")
        if self.scale.name == "softmax score":
            found = found - found.mean(axis=1, keepdims=True)
        found[np.abs(found) <= _ROUNDING * np.abs(own).max()] = 0
        return found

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
        if not self.prepared.question.loss.uses_labels:
            return None
        if not self.prepared.question.task.has_classes:
            return (outputs > (0 if self.prepared.question.scale == "margin" else 0.5)).astype(
                np.float64
            )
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
        if (
            question.task.has_classes and self.scale.name != "output"
        ):  # Scores are of the model's own classes.
            columns = class_positions(
                np.asarray(predictor.classes)[columns], np.asarray(predictor.own_classes)
            )
        if interactions.shape[1] == 1:
            signs = 2 * columns - 1 if question.task.has_classes else np.ones(len(own))
            picked = interactions[:, 0] * signs
        else:
            picked = interactions[:, columns, np.arange(len(own))]
        return np.asarray((picked * (columns >= 0)).T + 0.0)


def pair_totals(
    job: PairJob, everything: Block, rows: Array, pairs: Array, weights: Array
) -> Array:
    """Give each pair's weighted sum of values over these rows."""
    block = everything.take(rows)
    with job.prepared.predictor.running():
        own = job.own_scores(block)
        return np.asarray(weights @ job.values(block, own, job.interactions(block, own, pairs)))


def pair_answers(job: PairJob, everything: Block, rows: Array, pairs: Array) -> dict[str, Array]:
    """Give each answer as ``(rows, ...)``."""
    block = everything.take(rows)
    with job.prepared.predictor.running():
        own = job.own_scores(block)
        found = job.interactions(block, own, pairs)
    return {
        "values": job.values(block, own, found),
        "effects": job.effects(block, own, found),
        "scores": own,
        "interactions": found.transpose(2, 0, 1),
    }


def check_pair(job: PairJob, everything: Block, row: int, pair: Array) -> None:
    """Raise `Mismatch` unless the model's own predictions give this row's interaction."""
    if np.prod([len(job.prepared.grids[f].weights) for f in pair]) > _CHECKED_PREDICTIONS:
        return
    block = everything.take(np.array([row]))
    with job.prepared.predictor.running(), model_may_refuse(Exception):
        expected = job.by_predict.interactions(block, pair[None])
        own = job.own_scores(block)
    found = job.source.interactions(block, pair[None])
    size = np.array([[1.0, np.abs(own).max(), np.abs(expected).max()]])
    if np.abs(found - expected).max() > 4 * job.prepared.engine.rounding(size):
        raise Mismatch("the faster one disagreed with the model's predict on a pair")
