"""Global importance: the mean values of a result's rows."""

import numpy as np
import pandas as pd

from cliqueml._result.result import Result, cached
from cliqueml._stats.means import summarise
from cliqueml._typing import Array


def summarise_rows(result: Result, rows: Array) -> pd.DataFrame:
    """Give the mean values of these rows with their intervals, most important first."""
    values = result.values if len(rows) == len(result.values) else result.values[rows]
    design = result.design.take(rows)
    table = summarise(values, design, result.names)
    total = design.weights @ result.baseline_loss[rows]
    table["relative"] = table["mean"] * (design.weights.sum() / total if total > 0 else np.nan)
    return table


@cached
def ranking_of(result: Result) -> pd.DataFrame:
    """Summarise all scored rows."""
    return summarise_rows(result, result.scored)


@cached
def rounding_of(result: Result) -> float:
    """Give the size up to which a mean loss or value is only rounding error.

    It follows the loss, unless the model is exact and its loss is itself rounding error.
    """
    if not len(result.scored):
        return 0.0
    score = result.run.score
    if score is not None and score["metric"] == "R²" and score["value"] > 1 - 1e-14:
        return 1e-12 * float(np.abs(result.scored_values).mean(axis=0).max())
    return 1e-13 * float(np.median(np.abs(result.baseline_loss[result.scored])))


def weighted_median(result: Result, values: Array, rows: Array) -> float:
    """Give the median of ``values[rows]``, by the rows' own weights if they have any."""
    weights = result.sample_design.weights[rows]
    if not np.ptp(weights):
        return float(np.median(values[rows]))
    return float(np.quantile(values[rows], 0.5, weights=weights, method="inverted_cdf"))
