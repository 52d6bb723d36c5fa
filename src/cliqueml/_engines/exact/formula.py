"""A fitted model as raw scores that can be updated when a few of its columns change."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from cliqueml._messages import Unsupported
from cliqueml._question import links
from cliqueml._typing import Array


class Move(NamedTuple):
    """Some `columns` go from `old` ``(rows, columns)`` to ``values[slots]``.

    `values` is ``(slots, columns)``. `slots` is ``(M, rows)``, or ``(M, 1)`` if all rows share them.
    """

    columns: Array
    old: Array
    values: Array
    slots: Array

    @property
    def new(self) -> Array:
        return np.asarray(self.values[self.slots])


#: Raw scores ``(..., scores)``, and any mask ``(...)`` of those that only the model can settle.
Scores = tuple[Array, Array | None]


def highest(raw: Array, tolerance: float) -> tuple[Array, Array]:
    """Rank the classes by their scores, and mark the near-ties. One score is the second class's."""
    merits = links.TWO_MARGINS(raw) if raw.shape[1] == 1 else raw
    return merits, (merits >= merits.max(axis=1, keepdims=True) - tolerance).sum(axis=1) > 1


@dataclass(frozen=True)
class Head:
    """From raw scores ``(rows, scores)`` to what the model's methods return.

    `output` gives predictions or probabilities, and `margin` the decision function; for two
    classes, either may give the second only. `rank` gives merits whose first maximum is the chosen
    class, and the rows that rounding could change. With `jumps`, it could change their margins too.
    """

    output: links.Link | None = links.IDENTITY
    margin: links.Link | None = None
    rank: Callable[[Array, float], tuple[Array, Array]] = highest
    jumps: bool = False


class Formula(ABC):
    """`used` marks the input columns that can change a score."""

    head: Head
    used: Array
    n_scores: int
    #: The numbers that it holds for each row, and for each slot of a row.
    row_size = 0
    slot_size = 0
    #: More rows than this fall out of the processor's cache.
    best_rows = 256
    #: The size of the terms that may cancel in a raw score.
    bulk = 0.0
    #: The relative rounding of its inputs, which the engine sets.
    precision = 0.0

    @abstractmethod
    def start(self, matrix: Array) -> tuple[Scores, Any]:
        """Give the scores of ``(rows, columns)`` numbers, and the state that `moved` needs."""

    @abstractmethod
    def moved(self, state: Any, move: Move) -> Scores:
        """Give the scores ``(M, rows, scores)`` after the move."""


def dense(matrix: Any, most_bytes: float = np.inf) -> Array:
    """Give a float64 array, unless a sparse matrix would then take over `most_bytes`."""
    if scipy.sparse.issparse(matrix):
        if 8 * matrix.shape[0] * matrix.shape[1] > most_bytes:
            raise Unsupported("a dense copy of its sparse training rows would exceed max_memory")
        matrix = matrix.toarray()
    return np.asarray(matrix, dtype=np.float64)


def logistic(values: Array, out: Array | None = None) -> Array:
    """NumPy's exponential takes several numbers at once, which SciPy's `expit` does not."""
    out = np.negative(values, out=out)
    with np.errstate(over="ignore"):
        np.exp(out, out=out)
    out += 1
    return np.asarray(np.reciprocal(out, out=out))


def times(values: Array, weights: Array) -> Array:
    """Give ``values @ weights``. For a single column, BLAS is slower than broadcasting."""
    return np.asarray(values * weights[0] if len(weights) == 1 else values @ weights)
