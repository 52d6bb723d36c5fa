"""When the model fails on a batch, find the feature and the value that it failed on."""

from collections.abc import Callable

import numpy as np

from cliqueml._data.column import Column
from cliqueml._data.table import Swaps
from cliqueml._engines.base import Block
from cliqueml._grids.grids import Grid
from cliqueml._messages import BadCellError, first_line, show
from cliqueml._models.calling.predictor import BadOutputError
from cliqueml._typing import Array

Predict = Callable[[Array, Swaps], tuple[Array, Array | None]]
_MOST_FEATURES_TRIED = 200


def error_in_rows(
    where: str, grids: list[Grid], block: Block, predict: Predict, error: Exception
) -> Exception:
    """Describe a failure on unchanged rows."""
    if isinstance(error, BadCellError):
        return ValueError(str(error))
    row = _first_failure(len(block.rows), lambda picks: _fails(predict, picks, {}))
    if row is not None:
        for grid in grids[:_MOST_FEATURES_TRIED]:
            if not _fails(predict, row, grid.swaps(np.array([grid.weights.argmax()]))):
                own = [block.table.column(j).take(row) for j in grid.feature.columns]
                return _describe(where, grid, own, error)
    return ValueError(f"{where} failed on the rows as given. {_cause(error)}")


def error_in_grid(
    where: str, grid: Grid, rows: Array, slots: Array, predict: Predict, error: Exception
) -> Exception:
    """Describe a failure on rows in which one feature was replaced."""
    at = _first_failure(
        len(rows), lambda picks: _fails(predict, rows[picks], grid.swaps(slots[picks]))
    )
    if at is None:
        name = show(grid.feature.name)
        return ValueError(f"{where} failed while {name} was replaced. {_cause(error)}")
    return _describe(where, grid, [keys.take(slots[at]) for keys in grid.keys], error)


def _fails(predict: Predict, rows: Array, swaps: Swaps) -> bool:
    try:
        predict(rows, swaps)
    except Exception:
        return True
    return False


def _first_failure(n: int, fails: Callable[[Array], bool]) -> Array | None:
    """Bisect down to one batch row that fails on its own."""
    picks = np.arange(n)
    while len(picks) > 1:
        first, second = np.array_split(picks, 2)
        picks = first if fails(first) else second
    return picks if fails(picks) else None


def _describe(where: str, grid: Grid, cells: list[Column], error: Exception) -> Exception:
    value = ", ".join("missing" if cell.missing[0] else show(cell.keys[0]) for cell in cells)
    if isinstance(error, BadOutputError):
        fix = "Its answer cannot be used."
    elif any(cell.missing[0] for cell in cells):
        fix = "Add an imputer to the pipeline, or use a model that accepts gaps."
    elif any(cell.kind == "level" for cell in cells):
        fix = (
            "If it never saw this level, let the encoder accept new ones "
            "(handle_unknown='ignore' or 'use_encoded_value'), or merge rare levels."
        )
    else:
        fix = (
            "If this is a code that it never saw, set the encoder's handle_unknown; "
            "otherwise pass a grid that leaves the value out."
        )
    return ValueError(
        f"{where} failed where feature {show(grid.feature.name)} is {value}. {fix} {_cause(error)}"
    )


def _cause(error: Exception) -> str:
    if isinstance(error, BadCellError | BadOutputError):
        return str(error)
    return f"It raised {type(error).__name__}: {first_line(error)}"
