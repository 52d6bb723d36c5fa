"""Send rows and grids through the column-wise steps in front of a model."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

from cliqueml._data.table import Table
from cliqueml._engines.base import Setup, model_may_refuse
from cliqueml._engines.columnwise import grid_batches
from cliqueml._engines.exact.formula import dense
from cliqueml._messages import Unsupported
from cliqueml._models.nesting import transformed
from cliqueml._typing import Array

#: Encoded grids may always take this many numbers for each slot, whatever the memory limit.
_FREE_WIDTH = 32
#: A cell is far out if it is this many times its column's usual size.
_FAR = 1e5


def encode(steps: list[Any], table: Table, n_columns: int) -> Any:
    """Give finite numbers ``(rows, n_columns)``, which may be sparse."""
    rows = np.arange(table.n_rows)  # A step may work in place, so it gets a copy.
    return _checked(steps, table.batch(rows, {}) if steps else table.native, n_columns)


def _checked(steps: list[Any], batch: Any, n_columns: int) -> Any:
    with model_may_refuse(ValueError, TypeError, KeyError):
        output = transformed(steps, batch)
        matrix = check_array(output, accept_sparse="csr", dtype=[np.float64, np.float32])
    if matrix.shape[1] != n_columns:
        raise Unsupported(f"its steps give {matrix.shape[1]} columns, not {n_columns}")
    return matrix


def encode_grids(
    steps: list[Any], sources: Array, setup: Setup, used: Array
) -> list[tuple[Array, Array]]:
    """Give each feature's columns among those `used`, and their values ``(slots, columns)``.

    `sources` gives the column of X behind each column that the model takes.
    """
    if len(used) != len(sources):
        raise Unsupported(f"the model takes {len(used)} columns, not {len(sources)}")
    grids = setup.replacement.grids
    fed: list[list[int]] = [[] for _ in setup.carriers.names]
    for column in np.flatnonzero(used).tolist():
        fed[sources[column]].append(column)
    columns = [np.array([c for j in g.feature.columns for c in fed[j]], np.intp) for g in grids]
    sizes = np.array([len(grid.weights) for grid in grids])
    n_cells = sizes @ [len(own) for own in columns]
    if n_cells > max(setup.task_bytes // 8, _FREE_WIDTH * sizes.sum()):
        raise Unsupported("its encoded grids would exceed max_memory")
    values = [np.empty((size, len(own))) for size, own in zip(sizes, columns, strict=True)]
    step = max(1, setup.task_bytes // (3 * setup.carriers.row_bytes() + 24 * len(used)))
    for layer, first, batch in grid_batches(setup.carriers, grids, step):
        matrix = dense(_checked(steps, batch, len(sources)))
        for f in layer:
            part = values[f][first : first + step]
            part[:] = matrix[: len(part), columns[f]]
    return list(zip(columns, values, strict=True))


def far_limits(grids: list[tuple[Array, Array]], n_columns: int) -> Array:
    """Give the size above which a cell of each encoded column is left to the model's predict.

    An update subtracts the cell's term from a sum. If the cell is a no-data code such as -3.4e38,
    that sum has already lost the other terms to rounding. The grid may hold such codes too, so
    the usual size is the lower quartile of its values, besides zero.
    """
    limits = np.full(n_columns, np.inf)
    for columns, values in grids:
        sizes = np.sort(np.where(values == 0, np.inf, np.abs(values)), axis=0)
        usual = sizes[np.count_nonzero(values, axis=0) // 4, np.arange(len(columns))]
        limits[columns] = _FAR * np.where(np.isfinite(usual), usual, 1)
    return limits
