"""Refuse at once a job that cannot finish."""

from collections.abc import Sequence

from cliqueml._machine import machine_memory
from cliqueml._method.grids import Grid
from cliqueml._run.options import SweepOptions

#: With grid="all", the most rows that are sent to a model's predict.
MOST_PREDICTIONS = 2_000_000_000


def check_result_size(n_rows: int, n_features: int, repeats: int, n_draws: int) -> None:
    """The result holds the values and a copy of the data; repeats need three more matrices."""
    needed = n_rows * (8 * n_features * (2 if repeats == 1 else 5) + 4 * n_draws)
    memory = machine_memory()
    if memory is not None and needed > memory / 2:
        raise ValueError(
            f"{n_rows:,} rows × {n_features:,} features need {needed / 1e9:,.1f} GB for the "
            f"result, over half of this machine's memory ({memory / 1e9:,.1f} GB). Explain fewer "
            "rows, choose columns with features=, or stream from Parquet with explain_dataset."
        )


def check_exact_cost(
    engine: str, options: SweepOptions, n_rows: int, grids: Sequence[Grid]
) -> None:
    predictions = n_rows * sum(len(grid.weights) for grid in grids)
    if engine == "predict" and options.grid_name == "all" and predictions > MOST_PREDICTIONS:
        raise ValueError(
            f"grid='all' would send {predictions:,} rows to this model's predict; the limit is "
            f"{MOST_PREDICTIONS:,}. Use grid='midpoint', which comes close, or a tree model."
        )


def check_curve_size(n_rows: int, n_values: int, n_outputs: int) -> None:
    needed = 8 * n_rows * n_values * n_outputs
    memory = machine_memory()
    if memory is not None and needed > memory / 4:
        raise ValueError(
            f"Curves for {n_rows:,} rows × {n_values:,} grid values × {n_outputs:,} outputs need "
            f"{needed / 1e9:,.1f} GB. Use a sample of rows, or a smaller grid."
        )
