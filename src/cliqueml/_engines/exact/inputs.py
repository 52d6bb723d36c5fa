"""Send rows and grids through the column-wise steps in front of a model."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

from cliqueml._data.table import Table
from cliqueml._engines.base import Setup, model_may_refuse
from cliqueml._engines.columnwise import grid_batch, layers_of, trace_steps
from cliqueml._engines.exact.formula import dense
from cliqueml._messages import Unsupported
from cliqueml._models.nesting import transformed
from cliqueml._typing import Array

#: Encoded grids may always take this many numbers for each slot, whatever the memory limit.
_FREE_WIDTH = 32


class Inputs:
    """`sources` gives the column of X behind each column that the model takes."""

    def __init__(self, steps: list[Any], setup: Setup) -> None:
        self.steps = steps
        self.sources = trace_steps(steps, len(setup.carriers.names))
        self.precision = float(np.finfo(self.encode(setup.carriers).dtype).eps)

    def _checked(self, batch: Any) -> Any:
        with model_may_refuse(ValueError, TypeError, KeyError):
            output = transformed(self.steps, batch)
            matrix = check_array(output, accept_sparse="csr", dtype=[np.float64, np.float32])
        if matrix.shape[1] != len(self.sources):
            raise Unsupported(f"its steps give {matrix.shape[1]} columns, not {len(self.sources)}")
        return matrix

    def encode(self, table: Table) -> Any:
        """Give finite numbers ``(rows, columns)``, which may be sparse."""
        rows = np.arange(table.n_rows)  # A step may work in place, so it gets a copy.
        return self._checked(table.batch(rows, {}) if self.steps else table.native)

    def encode_grids(self, setup: Setup, used: Array) -> list[tuple[Array, Array]]:
        """Give each feature's columns among those `used`, and their values ``(slots, columns)``."""
        if len(used) != len(self.sources):
            raise Unsupported(f"the model takes {len(used)} columns, not {len(self.sources)}")
        grids = setup.replacement.grids
        fed: list[list[int]] = [[] for _ in setup.carriers.names]
        for column in np.flatnonzero(used).tolist():
            fed[self.sources[column]].append(column)
        columns = [np.array([c for j in g.feature.columns for c in fed[j]], np.intp) for g in grids]
        sizes = np.array([len(grid.weights) for grid in grids])
        n_cells = sizes @ [len(own) for own in columns]
        if n_cells > max(setup.task_bytes // 8, _FREE_WIDTH * sizes.sum()):
            raise Unsupported("its encoded grids would exceed max_memory")
        values = [np.empty((size, len(own))) for size, own in zip(sizes, columns, strict=True)]
        carriers = setup.carriers
        step = max(1, setup.task_bytes // (3 * carriers.row_bytes() + 24 * len(used)))
        for layer in layers_of(grids):
            n_slots = sizes[layer].max()
            for first in range(0, n_slots, step):
                slots = np.arange(first, min(first + step, n_slots))
                batch = grid_batch(carriers, [grids[f] for f in layer], slots)
                matrix = dense(self._checked(batch))
                for f in layer:
                    part = values[f][first : first + step]
                    part[:] = matrix[: len(part), columns[f]]
        return list(zip(columns, values, strict=True))
