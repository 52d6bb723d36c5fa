"""What an engine is given, and what it gives back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from cliqueml._data.table import Table
from cliqueml._method.grids import Grid
from cliqueml._method.losses import Loss
from cliqueml._models.predictor import Predictor
from cliqueml._typing import Array


@dataclass(frozen=True)
class Question:
    """One model, the grids and the loss. `where` names the model in errors."""

    predictor: Predictor
    grids: list[Grid]
    loss: Loss
    task_bytes: int
    where: str


@dataclass(frozen=True)
class Block:
    """Some rows to explain, and their positions in X.

    Without `truth`, the model's own output stands in for it. `donors` is set for the
    permutation grid.
    """

    table: Table
    rows: Array
    truth: Array | None
    donors: Array | None

    def take(self, rows: Array) -> Block:
        truth, donors = (None if part is None else part[rows] for part in (self.truth, self.donors))
        return Block(self.table.take(rows), self.rows[rows], truth, donors)


@dataclass(frozen=True)
class Answer:
    """Importance ``(rows, features)``, each row's own loss, and the model's own output."""

    values: Array
    baseline_loss: Array
    prediction: Array


class Engine(Protocol):
    question: Question

    def rows_per_task(self, n_rows: int, n_workers: int) -> int:
        """Say how many rows a task should take, out of `n_rows` for all models together."""

    def __call__(self, block: Block) -> Answer:
        """Explain a block of rows."""
