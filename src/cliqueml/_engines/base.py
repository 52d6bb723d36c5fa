"""What an engine is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

from cliqueml._data.table import Table
from cliqueml._grids.replacements import Replacement
from cliqueml._messages import Unsupported, first_line
from cliqueml._models.calling.predictor import Predictor
from cliqueml._question.reducers import Outputs
from cliqueml._question.tasks import Target
from cliqueml._typing import Array, Scale


@dataclass(frozen=True)
class Setup:
    """What an engine is built from. Its outputs are on `scale`; `with_labels` asks for decisions too.

    `where` names the model in errors. The few `carriers` lend their other columns while the grids
    are encoded. With `exact_zeros`, the loss may tell a probability of 0 from nearly 0, as the log
    loss does. `n_rows` is the size of the job over all `n_models`, and infinite for a service.
    """

    predictor: Predictor
    where: str
    carriers: Table
    replacement: Replacement
    scale: Scale
    with_labels: bool
    task_bytes: int
    exact_zeros: bool
    n_rows: float
    n_models: int = 1
    #: Whether a step may follow the outputs, so that even their last bit must start a new run.
    meets_steps: bool = False

    @property
    def n_slots(self) -> int:
        """Count the values that a row takes, over all features."""
        return sum(self.replacement.per_row or len(grid.weights) for grid in self.replacement.grids)


@dataclass(frozen=True)
class Block:
    """Some rows to explain, their positions in X, and what the replacement drew for them."""

    table: Table
    rows: Array
    target: Target | None
    draws: Array | None
    offset: Array | None = None
    #: Whether the run-time check will want the rows' rarity.
    is_checked: bool = True
    #: Each row's weight in the mean curves, if what-ifs are wanted.
    shares: Array | None = None

    def take(self, rows: Array) -> Block:
        target = None if self.target is None else self.target.take(rows)
        draws = None if self.draws is None else self.draws[rows]
        offset = None if self.offset is None else self.offset[rows]
        return Block(self.table.take(rows), self.rows[rows], target, draws, offset, self.is_checked)


class Engine(Protocol):
    """Serves one fitted model. Building or running one raises `Unsupported` to pass the job on."""

    def rows_per_task(self, n_rows: int, n_workers: int) -> int:
        """Say how many rows a task should take, out of `n_rows` for all models together."""

    def evaluate(self, block: Block) -> Iterator[Outputs]:
        """Cover every row of the block. If a row comes again, the later outputs hold."""

    def rounding(self, outputs: Array) -> float:
        """Say how far outputs like these may lie from the model's own, by rounding alone."""

    def digest(self) -> str | None:
        """Identify the model by its parameters, if the engine has read them."""
        return None


@dataclass(frozen=True)
class EngineKind:
    """`check` raises `Unsupported` for what can be seen in a model even before it is fitted.

    Unless it `calls_model` for every output, an engine's answers must pass the run-time check.
    """

    build: Callable[[Setup], Engine]
    check: Callable[[Any], object] = lambda model: None
    calls_model: bool = False


@contextmanager
def model_may_refuse(*errors: type[Exception]) -> Iterator[None]:
    """Guard a call of the model's own code. The predict engine explains its errors best."""
    try:
        yield
    except errors as error:
        raise Unsupported(f"it raised {type(error).__name__}: {first_line(error)}") from error
