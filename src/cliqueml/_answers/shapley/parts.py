"""Shapley values in the reader's units: from the typical prediction to a row's own."""

from typing import Any

import numpy as np

from cliqueml._answers.output_scale import OutputScale
from cliqueml._result.result import Result
from cliqueml._typing import Array


def shapley_scale(result: Result) -> OutputScale:
    link = result.run.shapley_scale
    return OutputScale(result, None if link == "output" else link)


def parts_of(result: Result, rows: Any = slice(None)) -> Array:
    """Give ``(rows, features)`` in the units of the prediction.

    Behind a link, such as the log-odds, one factor scales all of a row's values.
    """
    values = result.matrix("shapley")[rows]
    assert result.shapley_factor is not None
    return np.asarray(values * result.shapley_factor[rows, None])


def typical_and_rest(result: Result, rows: Array) -> tuple[Array, Array]:
    """Give the prediction that the rows' parts start from, and what they leave of the way to their own."""
    assert result.typical_prediction is not None
    start = result.followed_prediction[rows] - parts_of(result, rows).sum(axis=1)
    # With no cause for a rest, it is rounding, or the averaging of repeats.
    typical = result.typical_prediction[rows] if rest_name(result) else start
    return typical, start - typical


def rest_name(result: Result) -> str | None:
    """Say what moves a prediction besides the features' parts, if anything does."""
    run = result.run
    explained = {name for columns in result.columns.values() for name in columns}
    causes = [] if explained >= set(result.rule_names) else ["columns that are not explained"]
    is_shared = result.task.has_classes and len(run.outputs) > 2
    if run.shapley_scale != "output" and (is_shared or result.against is not None):
        causes.append("the other classes' scores" if is_shared else "the curve of the link")
    return " and ".join(causes) or None
