"""What every way to Shapley values gives, and how that is put in terms of the followed output."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cliqueml._data.table import Table
from cliqueml._engines.base import Block
from cliqueml._engines.runs import respond_to_all
from cliqueml._messages import Mismatch, Unsupported
from cliqueml._models.calling.predictor import Predictor
from cliqueml._question.offsets import Shift
from cliqueml._question.question import Question
from cliqueml._typing import Array

#: A total below this says too little about the link's slope, so this step is taken instead.
_LEAST_STEP = 1e-6


@dataclass(frozen=True)
class Basis:
    """The reference that absent features come from: some `rows` of a table, or a saved `summary`."""

    table: Table | None
    rows: Array
    summary: Any = None

    def pieces(self, most_rows: int) -> Iterator[Table]:
        if self.table is None:
            raise Unsupported("the rows of the reference were not kept")
        for first in range(0, len(self.rows), most_rows):
            yield self.table.take(self.rows[first : first + most_rows])


class Method(ABC):
    """Splits a model's raw scores among the players. Building one raises `Unsupported` to pass the job on.

    A player is a feature, or a column that is in none. `scale` names the scores, and is "output" if
    the outputs are linear in them.
    """

    is_exact = True
    predictor: Predictor
    scale: str
    #: The reference's mean scores.
    mean: Array
    #: The relative rounding error of the model's own outputs.
    tolerance: float
    #: The most rows for one task.
    most_rows: int
    #: Plain data, with no row, from which a `Basis` can stand for the reference.
    summary: Any = None
    #: About how long one row takes.
    seconds_a_row = 0.0

    @abstractmethod
    def outputs(self, scores: Array) -> Array:
        """Turn ``(rows, scores)`` into the model's outputs."""

    @abstractmethod
    def split(self, block: Block, weights: Array) -> tuple[Array, Array]:
        """Give the values ``(rows, players)`` for ``scores @ weights``, and the scores they start from."""

    @cached_property
    def signs(self) -> Array:
        """Which way ``(scores, outputs)`` each output moves with its own score."""
        steps = np.diag(0.25 + 1e-3 * np.abs(self.mean))
        moves = self.outputs(self.mean + steps) - self.outputs(self.mean - steps)
        signs = np.sign(moves) if len(steps) == 1 else (moves > 0) * 1.0
        if (np.count_nonzero(signs, axis=0) > 1).any():
            raise Unsupported("its parts are combined after their links")
        return np.asarray(signs)


@dataclass(frozen=True)
class Breakdown:
    """One model's method, put to one question. The first `n_features` players are reported."""

    method: Method
    question: Question
    shift: Shift | None
    n_features: int

    def weights(self, column: int) -> Array:
        """Give the followed score as a sum of the raw scores."""
        signs, blend = self.method.signs, self.question.blend
        weights = signs[:, column] if blend is None else signs @ blend
        if self.method.scale == "output" or len(signs) > 1:
            return np.asarray(weights)
        return np.ones(1) if self.question.scale == "survival" else np.sign(weights)

    def level(self, scores: Array, column: int) -> Array:
        """Give the followed output on the additive scale."""
        is_linear = self.method.scale == "output"
        return self._followed(scores, column) if is_linear else scores @ self.weights(column)

    def _followed(self, scores: Array, column: int) -> Array:
        return self.question.followed(self.method.outputs(scores), column)

    def _split(self, block: Block, weights: Array) -> tuple[Array, Array]:
        values, start = self.method.split(block, weights)
        if self.shift is not None and block.offset is not None:
            start = start + (block.offset - self.shift.start)[:, None]
        return values, start

    def answer(self, block: Block, column: int, n_checked: int) -> dict[str, Array]:
        """Give these fields of a `Result`, for rows that follow one column. Check the first few."""
        weights = self.weights(column)
        values, start = self._split(block, weights)
        total = values.sum(axis=1)
        typical = self._followed(start, column)
        base = self.level(start, column)
        factor = np.ones(len(total))
        if self.method.scale != "output":
            step = np.where(np.abs(total) < _LEAST_STEP, _LEAST_STEP, total)
            factor = (self._followed(_moved(start, weights, step), column) - typical) / step
        if n_checked and self.method.is_exact:
            rows = np.arange(min(n_checked, len(total)))
            self._check(block.take(rows), column, start[rows], (base + total)[rows])
        return {
            "shapley": values[:, : self.n_features],
            "base_value": base + values[:, self.n_features :].sum(axis=1),
            "typical_prediction": typical,
            "shapley_factor": factor,
        }

    def _check(self, block: Block, column: int, start: Array, ends: Array) -> None:
        """Raise `Mismatch` unless the rows' values `ends` at the model's own output."""
        method = self.method
        if method.scale != "output":
            scores = start
            if len(method.mean) > 1:  # A class's chance depends on the other classes' scores too.
                each = [method.split(block, one)[0].sum(axis=1) for one in np.eye(len(method.mean))]
                scores = start + np.column_stack(each)
            weights = self.weights(column)
            ends = self._followed(_moved(scores, weights, ends - scores @ weights), column)
        requests: Any = [(np.arange(len(ends)), {})]
        own, _ = respond_to_all(method.predictor, block, requests, self.question.scale, False)
        if self.shift is not None and block.offset is not None:
            own = self.shift(own, block.offset)
        expected = self.question.followed(own, column)
        size = max(np.abs(one).max() for one in (own, expected, method.outputs(start)))
        if not (np.abs(ends - expected) <= 2 * method.tolerance * size).all():
            raise Mismatch("its Shapley values do not add up to its own predictions")


def _moved(scores: Array, weights: Array, step: Array) -> Array:
    """Move the scores so that ``scores @ weights`` rises by `step`."""
    return np.asarray(scores + step[:, None] * weights / (weights @ weights or 1))
